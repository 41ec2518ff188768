"""From one window to segments: decode it, check the result, and decode again what failed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import VAD_FRAME_SECONDS, Window
from whisperdec.decoding.request import Job
from whisperdec.pipeline.window.attempts import Attempts
from whisperdec.pipeline.window.checking import (
    NO_TEXT,
    Checked,
    check,
    skipped_span,
    words_of,
)
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.language import overruled
from whisperdec.pipeline.window.prompting import Attempt, Prompter
from whisperdec.records import NO_SPEECH, Segment, Skipped
from whisperdec.timing.coverage import hints
from whisperdec.timing.lead_in import own_words
from whisperdec.timing.segments import into_phrases, into_segment
from whisperdec.timing.words import TimedWord

Finding = Segment | Skipped
Aligner = Callable[[list[TimedWord], EncodedWindow, str], Job[list[TimedWord]]]
"""Takes a window's words and their language, and returns them with more precise times."""


@dataclass(frozen=True)
class WindowDecoder:
    prompter: Prompter
    aligner: Aligner | None = None
    context: Sequence[int] = ()
    prefix: Sequence[int] = ()
    detects: bool = False
    """Whether the language passed in was detected rather than chosen, and so can be overruled."""
    second_try: bool = False
    """Whether an earlier attempt gave no words for this audio."""
    halved: bool = False
    """Whether this audio is half of a longer window on which decoding failed."""
    doubtful_tries: int = 0
    """How many of the tries that led here gave unlikely text."""

    def transcribe(self, encoded: EncodedWindow, language: str | None) -> Job[list[Finding]]:
        """The window's segments and skipped spans, in order. With no `language`, it is detected."""
        window, guards, presence = encoded.window, self.prompter.guards, detected(encoded.window)
        probabilities = yield from encoded.probabilities()
        used_language = language or probabilities.language
        if self.detects:
            used_language = overruled(used_language, probabilities, window)
        silent = probabilities.no_speech_prob > self.prompter.options.no_speech_threshold
        if guards.on and silent and not presence:
            found: list[Finding] = [skipped_span(window, NO_SPEECH)]
            return (yield from self._with_hints(found, window, [], language))

        attempts = Attempts(encoded, used_language, (), self.prefix)
        checked = yield from self._best(attempts, presence)
        decoded = own_words(checked.words, window)
        wordless = bool(checked.gaps) and not (self.second_try or decoded)
        if (checked.runs_away or wordless) and presence and attempts.can_halve:
            (first, second), halved = window.halves(), replace(self, halved=True)
            found = yield from halved._parts([first], language)
            return found + (yield from replace(halved, prefix=())._parts([second], language))

        found = [*checked.skipped, *(yield from self._segments(checked, encoded, used_language))]
        doubtful = self.doubtful_tries + (not self._is_likely(checked.attempt))
        # With no words, the same audio would only give the same again.
        if decoded and not checked.runs_away and doubtful <= guards.second_tries:
            again = replace(self, prefix=(), second_try=True, doubtful_tries=doubtful)
            found += yield from again._parts(checked.gaps, language and used_language)
        else:
            found += [skipped_span(gap, NO_TEXT) for gap in checked.gaps]
        return (yield from self._with_hints(found, window, checked.words, language))

    def _parts(self, parts: Sequence[Window], language: str | None) -> Job[list[Finding]]:
        found: list[Finding] = []
        for part in parts:
            encoded = yield from EncodedWindow.of(part, self.prompter)
            found += yield from self.transcribe(encoded, language)
        return found

    def _best(self, attempts: Attempts, presence: Detected) -> Job[Checked]:
        """Decode with the context and, if the result has faults, without. Returns the better.

        The model skips speech that its context already holds, and hallucinates to fill the time.
        Where there may be no speech, the context would only leak into the text.
        """
        temperature, candidates = self.prompter.options.temperature, []
        if presence < Detected.A_WORD:
            attempt = yield from attempts.one(temperature, voiced=False)
            return (yield from check(attempts, attempt, self.second_try))
        if self.context:
            attempt = yield from replace(attempts, context=self.context).one(temperature)
            if self._is_likely(attempt) and not attempt.result.failed:
                candidates.append((yield from check(attempts, attempt, self.second_try)))
                if not any(candidates[0].faults):
                    return candidates[0]
        attempt = yield from attempts.best(self.halved)
        candidates.append((yield from check(attempts, attempt, self.second_try)))
        return min(candidates, key=lambda checked: checked.faults)

    def _is_likely(self, attempt: Attempt) -> bool:
        return attempt.result.avg_logprob >= self.prompter.options.logprob_threshold

    def _with_hints(
        self, found: list[Finding], window: Window, words: Sequence[TimedWord], language: str | None
    ) -> Job[list[Finding]]:
        """`found` in order, plus any words from decoding each brief, uncovered sound alone."""
        guards = self.prompter.guards
        for hint in hints(window, words):
            encoded = yield from EncodedWindow.of(hint, self.prompter)
            probabilities = yield from encoded.probabilities()
            if not guards.sounds_like_language(probabilities):
                continue
            used_language = language or probabilities.language
            attempt = yield from Attempts(encoded, used_language).one(0.0, voiced=False)
            decoded = yield from encoded.time(
                words_of(attempt, self.prompter.tokenizer, used_language), used_language
            )
            if guards.are_lone_words(decoded):
                segments = yield from self._segments(
                    Checked(attempt, words=decoded), encoded, used_language
                )
                found = [*_around(found, segments[0].start, segments[-1].end), *segments]
        return sorted(found, key=lambda item: item.start)

    def _segments(
        self, checked: Checked, encoded: EncodedWindow, language: str
    ) -> Job[list[Segment]]:
        """The words as segments, none of which reaches across the end of the lead-in."""
        words, window = checked.words, encoded.window
        # An aligner would stretch the words over any speech that they leave out.
        if self.aligner and words and not checked.gaps:
            words = yield from self.aligner(words, encoded, language)
        probabilities = yield from encoded.probabilities()
        template = checked.attempt.segment(language, int(window.start * 100), probabilities)
        seam, own = window.lead * VAD_FRAME_SECONDS, own_words(words, window)
        before = [replace(word, end=min(word.end, seam)) for word in words[: len(words) - len(own)]]
        after = [replace(word, start=max(word.start, seam)) for word in own]
        stamp = self.prompter.special.first_timestamp
        phrases = [*into_phrases(before, stamp), *into_phrases(after, stamp)]
        return [into_segment(phrase, window, template) for phrase in phrases]


def _around(found: Iterable[Finding], start: float, end: float) -> Iterator[Finding]:
    """The findings, with skipped spans trimmed or dropped where they overlap `start` to `end`."""
    for item in found:
        if isinstance(item, Segment) or item.end <= start or end <= item.start:
            yield item
        elif not item.text:
            parts = replace(item, end=start), replace(item, start=end)
            yield from (part for part in parts if part.start < part.end)
