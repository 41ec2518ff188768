"""The public model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any, Literal, cast, overload

import torch

from whisperdec.audio.readers.arrays import Array, is_array
from whisperdec.audio.source import SAMPLE_RATE, Audio, Source
from whisperdec.audio.windows import Window
from whisperdec.caption import Caption
from whisperdec.decoding.state import Processor
from whisperdec.errors import AudioError, OptionError
from whisperdec.files import outputs
from whisperdec.options import Hardware, Options
from whisperdec.options.declaring import checks_keywords
from whisperdec.pipeline.alignment.aligning import Alignment
from whisperdec.pipeline.alignment.forcing import Forcer
from whisperdec.pipeline.engine import Engine, Updates, on_own_threads
from whisperdec.pipeline.inspection import generation, scoring
from whisperdec.pipeline.inspection.detection import detect
from whisperdec.pipeline.inspection.generation import Encoded, Output, Prompt
from whisperdec.pipeline.live.captioning import captions
from whisperdec.pipeline.recording.windowed import Windowed
from whisperdec.pipeline.script import Script, Text
from whisperdec.pipeline.window.encoder_cache import EncoderCache
from whisperdec.records import Segment
from whisperdec.score import Score
from whisperdec.transcript import Transcript

FIRST_PASS_SHARE = 0.8
"""The first pass's share of the work of aligning, for progress bars."""


class Model(Engine):
    """A Whisper checkpoint on a device. Keyword `options` are the fields of `Options`."""

    def transcribe(
        self, audio: Source, *, sample_rate: int | None = None, **options: Any
    ) -> Transcript:
        """Transcribe a path, bytes, a file object, or an array or tensor at `sample_rate`."""
        (transcript,) = self.transcribe_many([audio], sample_rate=sample_rate, **options)
        return cast(Transcript, transcript)

    def stream(
        self, audio: Source, *, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Segment]:
        """Yield segments in order, as they are ready."""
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
        settings = Options.of(options)
        return self.alignment(audio, Script.of(text, settings.encoding), settings, sample_rate)

    def live(
        self, pieces: "Iterable[bytes | Array]", *, sample_rate: int = SAMPLE_RATE, **options: Any
    ) -> Iterator[Caption]:
        """Captions for audio as it comes, in arrays or as mono 16-bit PCM."""
        if isinstance(pieces, str | bytes | Path) or is_array(pieces):
            raise OptionError("live takes pieces of audio: use stream for a whole recording")
        return captions(self.open_live(Options.of(options), sample_rate), pieces, Event())

    @on_own_threads
    def score(
        self, audio: Source, text: Text, *, sample_rate: int | None = None, **options: Any
    ) -> Score:
        """The log-probability of each token of a text, which is given as it is to `align`."""
        settings = Options.of(options)
        settings.only("score", "language", "task", "audio_track", "batch_size", "encoding")
        script = Script.of(text, settings.encoding)
        plan = self._for_two_passes(settings)
        with Audio(audio, sample_rate, track=settings.audio_track) as opened:
            if not (first := list(islice(plan.windows(opened.blocks()), 2))):
                raise AudioError(f"{opened.name} holds no audio to score a text against")
            rough = self._first_pass(opened, plan) if len(first) > 1 else None
            windows = plan.windows(opened.blocks()) if rough else first
            return scoring.score(" ".join(script.lines), windows, rough, plan, self.loop(settings))

    @on_own_threads
    def detect_language(
        self, audio: Source, *, sample_rate: int | None = None, **options: Any
    ) -> dict[str, float]:
        """Each language's probability, the likeliest first. Empty if nobody speaks."""
        settings = Options.of(options)
        settings.only("detect_language", "language", "audio_track", "clip_timestamps")
        if not self.tokenizer.special.multilingual:
            raise OptionError(f"{self.name} knows only English: use a model without .en")
        plan = self.windowed(settings)
        with Audio(audio, sample_rate, track=settings.audio_track) as opened:
            return detect(plan.windows(opened.blocks()), plan, self.loop(settings))

    @checks_keywords
    @on_own_threads
    def encode(self, audio: Source, *, sample_rate: int | None = None) -> Encoded:
        """Run the encoder on up to 30 s, for `generate` to decode as often as you like."""
        with Audio(audio, sample_rate) as opened:
            return generation.encode(opened, self.loop(Options()))

    @overload
    def generate(self, features: Encoded, prompt: Prompt = "", **options: Any) -> Output: ...

    @overload
    def generate(
        self, features: Sequence[Encoded], prompt: Prompt = "", **options: Any
    ) -> list[Output]: ...

    @on_own_threads
    def generate(
        self, features: Encoded | Sequence[Encoded], prompt: Prompt = "", **options: Any
    ) -> Output | list[Output]:
        """Continue a prompt: tokens give `Tokens`, and text `GeneratedText`.

        A list of features is decoded in one batch, and gives a list.
        """
        settings = Options.of(options)
        generation.check(settings)
        each = features if isinstance(features, Sequence) else [features]
        work = partial(generation.generation, self.prompter(settings), prompt)
        outputs = list(self.loop(settings).results(partial(work, encoded) for encoded in each))
        return outputs if each is features else outputs[0]

    def default_stack(self, **options: Any) -> list[Processor]:
        """The processors that these options stand for, to change and pass back as `stack`."""
        return list(self.prompter(Options.of(options)).stack_for(timed=True).processors)

    @on_own_threads
    def alignment(
        self,
        source: Source,
        script: Script,
        options: Options,
        sample_rate: int | None = None,
        progress: Callable[[float], None] = lambda done: None,
    ) -> Transcript:
        """`align`, with the script and options parsed. `progress` is told the fraction done."""
        if options.task == "translate" or not options.bundle.cuts_at_pauses:
            raise OptionError("align can neither translate nor use the reference preset")
        options.refuse("align", "split_channels", "stop")
        if options.trace:
            outputs.check(Path(options.trace), outputs.Inputs([script.path]))
        plan = self._for_two_passes(replace(options, task="transcribe"))
        with Audio(source, sample_rate, track=options.audio_track) as audio:
            rough = self._first_pass(audio, plan, lambda done: progress(FIRST_PASS_SHARE * done))

            def windows() -> Iterator[Window]:
                for window in plan.windows(audio.blocks()):
                    yield window
                    progress(
                        FIRST_PASS_SHARE + (1 - FIRST_PASS_SHARE) * window.end / rough.duration
                    )

            forcer, loop = Forcer(plan.encode, plan.aligner), self.loop(options)
            alignment = Alignment(script.lines, rough, self.tokenizer, forcer, loop, windows)
            transcript = alignment.transcript()
        return plan.aligner.conclude(transcript) if plan.aligner else transcript

    def _for_two_passes(self, options: Options) -> Windowed:
        plan = self.windowed(replace(options, words=True))
        return replace(plan, cache=EncoderCache(), overlap=False)

    def _first_pass(
        self, audio: Audio, plan: Windowed, progress: Callable[[float], None] = lambda done: None
    ) -> Transcript:
        """Transcribe the audio, to show roughly where each word of a given text belongs."""
        turns = self._turns(
            [audio], None, replace(plan, aligner=None), self.loop(plan.prompter.options)
        )
        for update in _raising(update for update in turns if update):
            if update.fraction:
                progress(update.fraction)
        return cast(Transcript, update.outcome)


@checks_keywords
def load(
    name: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    precision: Literal["int8", "float32", "float16", "bfloat16"] | None = None,
    threads: int | None = None,
    cuda_graphs: bool = False,
) -> Model:
    """Load a size such as "base", a hub id, a folder or a file. See `Hardware`."""
    named = None if device is None else str(device)
    return Model(name, Hardware(named, precision, threads, cuda_graphs))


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


def _raising(updates: Updates) -> Updates:
    with closing(updates):
        for update in updates:
            if isinstance(update.outcome, AudioError):
                raise update.outcome
            yield update
