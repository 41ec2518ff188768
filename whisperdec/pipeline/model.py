"""The public model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal, cast, overload

import torch

from whisperdec.audio.source import Audio, Source
from whisperdec.audio.windows import Window, cut_windows
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.slot import Slot
from whisperdec.decoding.stack import build_stack
from whisperdec.decoding.state import Processor
from whisperdec.errors import AudioError, OptionError
from whisperdec.model.checkpoint import Checkpoint
from whisperdec.model.loading import build_network, choose_device, choose_precision
from whisperdec.model.network import Network
from whisperdec.options import Hardware, Options
from whisperdec.pipeline import schedule
from whisperdec.pipeline.alignment import Alignment
from whisperdec.pipeline.ctc_aligner import CtcAligner
from whisperdec.pipeline.forcing import Forcer
from whisperdec.pipeline.listener import Listener
from whisperdec.pipeline.prompting import Prompter
from whisperdec.pipeline.reference import Reference
from whisperdec.pipeline.schedule import Update
from whisperdec.pipeline.script import Script, Text
from whisperdec.pipeline.spool import SpooledAudio, replay
from whisperdec.pipeline.windowed import Windowed
from whisperdec.timing.wav2vec2 import Wav2Vec2
from whisperdec.tokenizer import Tokenizer
from whisperdec.transcript import Segment, Transcript

LISTENING_SHARE = 0.6
"""Of the work of aligning, for progress bars."""


class Model:
    """A Whisper checkpoint on a device. Keyword `options` are the fields of `Options`."""

    def __init__(
        self, name: str | Path | None, hardware: Hardware, task: str = "transcribe"
    ) -> None:
        """With no `name`, take the best model for the device and the task."""
        self.device = choose_device(hardware.device)
        self.precision = choose_precision(hardware.precision, self.device)
        if hardware.threads:
            torch.set_num_threads(hardware.threads)
        on_cuda = "large-v3" if task == "translate" else "turbo"
        self.name = name or (on_cuda if self.device.type == "cuda" else "small")
        self._hardware = hardware
        self._checkpoint = Checkpoint.open(self.name)
        self.config = self._checkpoint.config
        self.tokenizer = Tokenizer.from_folder(self._checkpoint.vocabulary, self.config.vocab_size)
        self.network = build_network(self._checkpoint, self.device, self.precision)
        self._wav2vec2 = lru_cache(maxsize=1)(partial(Wav2Vec2, device=self.device))

    def transcribe(
        self, audio: Source, *, sample_rate: int | None = None, **options: Any
    ) -> Transcript:
        """Transcribe a path, bytes, a file object, or an array or tensor at `sample_rate`."""
        (transcript,) = self.transcribe_many([audio], sample_rate=sample_rate, **options)
        return cast(Transcript, transcript)

    def stream(
        self, audio: Source, *, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Segment]:
        """Segments in order, as they are ready."""
        updates = _raising(self.updates([audio], Options.of(options), sample_rate))
        return (segment for update in updates for segment in update.segments)

    @overload
    def transcribe_many(
        self, sources: Iterable[Source], *, return_errors: Literal[False] = False, **options: Any
    ) -> Iterator[Transcript]: ...

    @overload
    def transcribe_many(
        self, sources: Iterable[Source], *, return_errors: Literal[True], **options: Any
    ) -> Iterator[Transcript | AudioError]: ...

    def transcribe_many(
        self,
        sources: Iterable[Source],
        *,
        return_errors: bool = False,
        sample_rate: int | None = None,
        **options: Any,
    ) -> Iterator[Transcript | AudioError]:
        """A transcript for each source, in order, with their windows decoded together.

        An unreadable source raises in its turn or, with `return_errors`, yields its error.
        """
        if isinstance(sources, str | bytes | Path):
            raise OptionError("transcribe_many takes a list of recordings: use transcribe for one")
        updates = self.updates(sources, Options.of(options), sample_rate)
        updates = updates if return_errors else _raising(updates)
        return (update.outcome for update in updates if update.outcome is not None)

    def align(
        self, audio: Source, text: Text, *, sample_rate: int | None = None, **options: Any
    ) -> Transcript:
        """Time a text, or the TXT, SRT or VTT file that a `Path` names: a segment a line or cue.

        Lines that were never spoken are listed in the result's `skipped` instead.
        """
        if options.get("words") is False:
            raise OptionError("words=False cannot be honoured: align always gives words")
        return self.alignment(audio, Script.of(text), Options.of(options), sample_rate)

    def default_stack(self, **options: Any) -> list[Processor]:
        """The processors that these options stand for, to change and pass back as `stack`."""
        return build_stack(Options.of(options), self.tokenizer)

    def updates(
        self, sources: Iterable[Source], options: Options, sample_rate: int | None = None
    ) -> Iterator[Update]:
        """The stream of segments, progress and outcomes that the other calls draw on."""
        openers = (partial(Audio, source, sample_rate) for source in sources)
        return self._run(openers, options)

    def alignment(
        self,
        source: Source,
        script: Script,
        options: Options,
        sample_rate: int | None = None,
        progress: Callable[[float], None] = lambda done: None,
    ) -> Transcript:
        """What `align` draws on. `progress` is told the fraction that is done."""
        if options.task != "transcribe" or options.preset == "reference":
            raise OptionError("align can neither translate nor use the reference preset")
        prompter = Prompter(self.tokenizer, options)
        aligner = self._aligner(prompter)
        listening = replace(options, words=True, aligner="attention", aligner_model=None)
        with TemporaryFile() as spool:
            opener = partial(SpooledAudio, source, sample_rate, spool)
            for update in _raising(self._run([opener], listening)):
                if update.fraction:
                    progress(LISTENING_SHARE * update.fraction)
            heard = cast(Transcript, update.outcome)

            def windows() -> Iterator[Window]:
                for window in cut_windows(replay(spool)):
                    yield window
                    progress(LISTENING_SHARE + (1 - LISTENING_SHARE) * window.end / heard.duration)

            forcer = Forcer(Slot(self.network, self.network.new_cache(1), 0), prompter, aligner)
            transcript = Alignment(script.lines, heard, forcer, windows).transcript()
        return aligner.conclude(transcript) if aligner else transcript

    def _run(self, openers: Iterable[Callable[[], Audio]], options: Options) -> Iterator[Update]:
        self._check(options)
        prompter = Prompter(self.tokenizer, options)
        aligner = self._aligner(prompter)
        plan: schedule.Plan
        if options.preset == "reference":
            network, plan = self._float32_network, Reference(prompter)
        else:
            network, plan = self.network, Windowed(Listener(prompter, aligner))
        loop = Loop(network, build_stack(options, self.tokenizer), options.batch_size)

        def conclude(transcript: Transcript) -> Transcript:
            return prompter.conclude(aligner.conclude(transcript) if aligner else transcript)

        return schedule.run(openers, plan, conclude, loop)

    def _aligner(self, prompter: Prompter) -> CtcAligner | None:
        return CtcAligner(prompter, self._wav2vec2) if prompter.options.aligner == "ctc" else None

    @cached_property
    def _float32_network(self) -> Network:
        if self.precision == "float32":
            return self.network
        if self._hardware.precision:
            raise OptionError(f"the reference preset runs in float32, not {self.precision}")
        return build_network(self._checkpoint, self.device, "float32")

    def _check(self, options: Options) -> None:
        # Turbo and the distilled models lost the skill with their decoder layers.
        pruned = self.config.decoder_layers < self.config.encoder_layers
        if options.task == "translate" and (pruned or not self.tokenizer.special.multilingual):
            raise OptionError(f"{self.name} cannot translate: use small, medium or large-v3")
        if any(token not in range(self.config.vocab_size) for token in options.suppress_tokens):
            raise OptionError(f"suppress_tokens takes ids from 0 to {self.config.vocab_size - 1}")


def load(
    name: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    precision: Literal["int8", "float32", "float16", "bfloat16"] | None = None,
    threads: int | None = None,
) -> Model:
    """Load a size such as "base", a hub id, a folder or a `.pt` file. See `Hardware`."""
    return Model(name, Hardware(None if device is None else str(device), precision, threads))


def transcribe(
    audio: Source,
    model: str | Path | None = None,
    *,
    sample_rate: int | None = None,
    **options: Any,
) -> Transcript:
    """Load a model and transcribe one recording. Takes the keywords of `load` too."""
    hardware = Hardware.of({key: options.pop(key) for key in options.keys() & vars(Hardware())})
    loaded = Model(model, hardware, Options.of(options).task)
    return loaded.transcribe(audio, sample_rate=sample_rate, **options)


def _raising(updates: Iterator[Update]) -> Iterator[Update]:
    for update in updates:
        if isinstance(update.outcome, AudioError):
            raise update.outcome
        yield update
