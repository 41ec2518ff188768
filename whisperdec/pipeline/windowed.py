"""The default preset: windows cut at pauses, each transcribed on its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from whisperdec.audio.source import Audio
from whisperdec.audio.windows import Window, cut_windows
from whisperdec.decoding.loop import Job
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.language import with_language_sample
from whisperdec.pipeline.listener import Listener
from whisperdec.pipeline.schedule import Piece, Work
from whisperdec.transcript import Segment, Skipped


@dataclass
class _Language:
    """A recording's language, which the first job with speech finds for the later ones."""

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
        found: list[Segment | Skipped] = []
        if not window.is_blank:
            hearing = Hearing(sample or window, slot, self.listener.prompter)
            if sample:
                language.code = hearing.impression.language
            if hearing.window is not window:
                hearing = hearing.of(window)
            found = yield from self.listener.transcribe(hearing, language.code)
        segments = [item for item in found if isinstance(item, Segment)]
        if not self.listener.prompter.options.gives_words:
            segments = [replace(segment, words=()) for segment in segments]
        skipped = [item for item in found if isinstance(item, Skipped)]
        emit(Piece(window.end, tuple(segments), tuple(skipped)))
