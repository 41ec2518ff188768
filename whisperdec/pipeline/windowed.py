"""The default and accurate presets: windows cut at pauses, each transcribed on its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import torch

from whisperdec.audio.chunks import Samples
from whisperdec.audio.clips import clipped
from whisperdec.audio.windows import Window, cut_windows
from whisperdec.decoding.loop import Work
from whisperdec.decoding.request import Job
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.context import History
from whisperdec.pipeline.ctc_aligner import CtcAligner
from whisperdec.pipeline.encodings import FORGETFUL, Encodings
from whisperdec.pipeline.evidence import Detected, detected
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.language import by_language, stretches, with_language_sample
from whisperdec.pipeline.listener import Findings, Listener
from whisperdec.pipeline.plan import Piece
from whisperdec.pipeline.prompting import Prompter
from whisperdec.transcript import Segment, Skipped, Transcript


@dataclass
class _Language:
    """A recording's language so far. Jobs start in order, and settle it before they decode."""

    code: str | None


@dataclass(frozen=True)
class Windowed:
    prompter: Prompter
    aligner: CtcAligner | None
    device: torch.device
    """Where speech is detected."""
    encodings: Encodings = FORGETFUL

    @property
    def sequential(self) -> bool:
        return self.prompter.options.conditions

    def works(
        self, blocks: Iterator[Samples], latest: Callable[[], Piece]
    ) -> Iterator[Work[Piece]]:
        done, prefix = latest(), self.prompter.context.prefix
        language = _Language(self.prompter.language or done.language)
        for window, sample in self._with_samples(self.windows(blocks)):
            speaks = detected(window) >= Detected.A_WORD
            # Windows that are done are cut again, since each cut depends on those before.
            if window.end > done.until:
                history = latest().history if self.sequential else None
                yield partial(
                    self._job, window, sample, language, history, prefix if speaks else []
                )
            prefix = [] if speaks else prefix

    def windows(self, blocks: Iterator[Samples]) -> Iterator[Window]:
        for offset, own in clipped(blocks, self.prompter.options.clips):
            yield from cut_windows(own, offset, self.device)

    def hearer(self, slot: Slot) -> Callable[[Window], Hearing]:
        return partial(Hearing, slot=slot, prompter=self.prompter, encodings=self.encodings)

    def conclude(self, transcript: Transcript) -> Transcript:
        aligned = self.aligner.conclude(transcript) if self.aligner else transcript
        return self.prompter.conclude(aligned)

    def _with_samples(self, windows: Iterator[Window]) -> Iterator[tuple[Window, Window | None]]:
        if self.prompter.language or self.prompter.options.multilingual:
            return ((window, None) for window in windows)
        return with_language_sample(windows)

    def _job(
        self,
        window: Window,
        sample: Window | None,
        language: _Language,
        history: History,
        prefix: Sequence[int],
        slot: Slot,
    ) -> Job[Piece]:
        found: Findings = []
        hear = lru_cache(maxsize=1)(self.hearer(slot))
        parts = [] if window.is_blank else self._parts(window, sample, language, hear)
        settled, context = language.code, self.prompter.context
        for part, code in parts:
            listener = Listener(
                self.prompter, self.aligner, context.tokens(history, prefix), prefix
            )
            heard = yield from listener.transcribe(hear(part), code)
            found += [self.prompter.orthography.applied(item, code) for item in heard]
            prefix = []
        segments = tuple(item for item in found if isinstance(item, Segment))
        skipped = tuple(item for item in found if isinstance(item, Skipped))
        if segments:
            tokens = (token for segment in segments for token in segment.tokens)
            history = context.after(history, tokens, max(s.temperature for s in segments))
        return Piece(window.end, segments, skipped, settled, history)

    def _parts(
        self,
        window: Window,
        sample: Window | None,
        language: _Language,
        hear: Callable[[Window], Hearing],
    ) -> Sequence[tuple[Window, str | None]]:
        """The window, or its parts in different languages, each with its language if known."""
        if self.prompter.options.multilingual and window.has_speech:
            parts = stretches(window)
            chances = [hear(part).impression.languages for part in parts]
            labelled = by_language(parts, chances, language.code)
            language.code = labelled[-1][1]
            return labelled
        if sample:
            language.code = hear(sample).impression.language
        return [(window, language.code)]
