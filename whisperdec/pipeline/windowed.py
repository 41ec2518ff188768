"""The default preset: windows cut at pauses, each transcribed on its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from whisperdec.audio.source import Audio
from whisperdec.audio.windows import Window, cut_windows
from whisperdec.decoding.loop import Job
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.language import by_language, stretches, with_language_sample
from whisperdec.pipeline.listener import Findings, Listener
from whisperdec.pipeline.schedule import Piece, Work
from whisperdec.transcript import Segment, Skipped


@dataclass
class _Language:
    """A recording's language so far. Jobs start in order, and settle it before they decode."""

    code: str | None


@dataclass(frozen=True)
class Windowed:
    listener: Listener

    def __call__(self, audio: Audio) -> Iterator[Work]:
        prompter, windows = self.listener.prompter, cut_windows(audio.blocks())
        language = _Language(prompter.language)
        if language.code or prompter.options.multilingual:
            return (partial(self._job, language, window, None) for window in windows)
        return (partial(self._job, language, *pair) for pair in with_language_sample(windows))

    def _job(
        self,
        language: _Language,
        window: Window,
        sample: Window | None,
        emit: Callable[[Piece], None],
        slot: Slot,
    ) -> Job[None]:
        found: Findings = []
        if not window.is_blank:
            hear = lru_cache(maxsize=1)(
                partial(Hearing, slot=slot, prompter=self.listener.prompter)
            )
            for part, code in self._parts(window, sample, language, hear):
                found += yield from self.listener.transcribe(hear(part), code)
        segments = [item for item in found if isinstance(item, Segment)]
        if not self.listener.prompter.options.gives_words:
            segments = [replace(segment, words=()) for segment in segments]
        skipped = [item for item in found if isinstance(item, Skipped)]
        emit(Piece(window.end, tuple(segments), tuple(skipped)))

    def _parts(
        self,
        window: Window,
        sample: Window | None,
        language: _Language,
        hear: Callable[[Window], Hearing],
    ) -> Sequence[tuple[Window, str | None]]:
        """The window, or its parts in different languages, each with its language if known."""
        if self.listener.prompter.options.multilingual and window.has_speech:
            parts = stretches(window)
            chances = [hear(part).impression.languages for part in parts]
            labelled = by_language(parts, chances, language.code)
            language.code = labelled[-1][1]
            return labelled
        if sample:
            language.code = hear(sample).impression.language
        return [(window, language.code)]
