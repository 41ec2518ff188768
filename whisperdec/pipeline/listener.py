"""One window to segments: decode it, check the text against the sound, and mend what is wrong."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby

from whisperdec.audio.windows import FRAME_SECONDS, Window
from whisperdec.decoding import stopping
from whisperdec.decoding.request import Job
from whisperdec.pipeline import evidence
from whisperdec.pipeline.attempts import SHORTEST_TO_HALVE, Attempts
from whisperdec.pipeline.evidence import Detected
from whisperdec.pipeline.hearing import Hearing
from whisperdec.pipeline.language import overruled
from whisperdec.pipeline.prompting import Attempt, Prompter
from whisperdec.pipeline.respelling import respelled
from whisperdec.pipeline.token_rates import shortest_loop
from whisperdec.records import NO_SPEECH, Segment, Skipped
from whisperdec.timing.coverage import hints, left_after, uncovered
from whisperdec.timing.repeats import has_run, recounted
from whisperdec.timing.segments import into_phrases, into_segment, into_words
from whisperdec.timing.words import Spoken

SECOND_TRIES = 3
"""How many doubtful texts in a row may each leave speech to be decoded again."""
NO_TEXT, MADE_UP, LOOP = "speech without text", "text without speech", "a loop was cut short"

Findings = list[Segment | Skipped]
Aligner = Callable[[list[Spoken], Hearing, str], list[Spoken]]
"""Gives sharper times to a window's words, in some language."""


@dataclass(frozen=True)
class _Draft:
    """An attempt at a window, checked against the sound."""

    attempt: Attempt
    runs_away: bool = False
    words: list[Spoken] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    gaps: list[Window] = field(default_factory=list)
    """Where someone speaks and the words leave that out."""

    @property
    def faults(self) -> tuple[bool, bool, float, int]:
        left_out = sum(gap.speech_seconds for gap in self.gaps)
        return self.runs_away, not self.words, left_out, len(self.skipped)


@dataclass(frozen=True)
class Listener:
    prompter: Prompter
    aligner: Aligner | None = None
    context: Sequence[int] = ()
    prefix: Sequence[int] = ()
    detects: bool = False
    """Whether the language that it is given was only detected, and so can be overruled."""
    tries: int = SECOND_TRIES
    again: bool = False
    """Whether the model has passed over this sound once."""
    looped: bool = False
    """Whether it has looped on this sound before."""

    def transcribe(self, hearing: Hearing, language: str | None) -> Job[Findings]:
        """The window's segments and skipped spans, in order. No `language` means its own."""
        window, impression = hearing.window, hearing.impression
        heard, spoken = evidence.detected(window), language or impression.language
        if self.detects:
            spoken = overruled(spoken, impression, window)
        if not heard and impression.no_speech_prob > self.prompter.options.no_speech_threshold:
            found: Findings = [_skipped(window, NO_SPEECH)]
            return (yield from self._with_hints(found, hearing, [], language))

        draft = yield from self._best_draft(hearing, spoken, heard)
        speechless = bool(draft.gaps) and not (self.again or _own(draft.words, window))
        if (draft.runs_away or speechless) and heard and window.own.duration >= SHORTEST_TO_HALVE:
            first, second = window.halves()
            halved = replace(self, looped=True)
            found = yield from halved.transcribe(hearing.of(first), language)
            return found + (yield from halved._in_parts(hearing, [second], language))

        found = [*draft.skipped, *self._segments(draft, hearing, spoken)]
        tries = self.tries - (not self._is_likely(draft.attempt))
        # With no words, the same audio would only give the same again.
        if tries >= 0 and _own(draft.words, window) and not draft.runs_away:
            second_try = replace(self, tries=tries, again=True)
            found += yield from second_try._in_parts(hearing, draft.gaps, language and spoken)
        else:
            found += [_skipped(gap, NO_TEXT) for gap in draft.gaps]
        return (yield from self._with_hints(found, hearing, draft.words, language))

    @property
    def _verbatim(self) -> bool:
        return self.prompter.options.task == "transcribe"

    def _is_likely(self, attempt: Attempt) -> bool:
        return attempt.result.avg_logprob >= self.prompter.options.logprob_threshold

    def _in_parts(
        self, hearing: Hearing, parts: Sequence[Window], language: str | None
    ) -> Job[Findings]:
        """Parts that do not begin the transcript, and so have no prefix."""
        found: Findings = []
        for part in parts:
            found += yield from replace(self, prefix=()).transcribe(hearing.of(part), language)
        return found

    def _with_hints(
        self, found: Findings, hearing: Hearing, words: Sequence[Spoken], language: str | None
    ) -> Job[Findings]:
        """In order, and with the words that are found when each brief sound is heard alone."""
        for hint in hints(hearing.window, words):
            alone = hearing.of(hint)
            spoken = language or alone.impression.language
            if not evidence.sounds_like_language(alone.impression):
                continue
            attempt = yield from Attempts(alone, spoken).one(0.0, voiced=False)
            said = alone.time(self._words(attempt, spoken), spoken)
            if evidence.are_lone_words(said):
                segments = self._segments(_Draft(attempt, words=said), alone, spoken)
                found = [*_around(found, segments[0].start, segments[-1].end), *segments]
        return sorted(found, key=lambda item: item.start)

    def _best_draft(self, hearing: Hearing, language: str, heard: Detected) -> Job[_Draft]:
        """With the context if that goes well, or else without.

        The model passes over speech that its context already holds, and fills the time with
        invention. Where there may be no speech, the context would only leak into the text.
        """
        plain, first = (
            Attempts(hearing, language, (), self.prefix),
            self.prompter.options.temperature,
        )
        if heard < Detected.A_WORD:
            return self._draft(plain, (yield from plain.one(first, voiced=False)), heard)
        drafts = []
        if self.context:
            attempt = yield from replace(plain, context=self.context).one(first)
            if self._is_likely(attempt) and not attempt.result.failed:
                drafts.append(self._draft(plain, attempt, heard))
                if not any(drafts[0].faults):
                    return drafts[0]
        drafts.append(self._draft(plain, (yield from plain.best(self.looped)), heard))
        return min(drafts, key=lambda draft: draft.faults)

    def _draft(self, attempts: Attempts, attempt: Attempt, heard: Detected) -> _Draft:
        hearing, language, window = attempts.hearing, attempts.language, attempts.hearing.window
        draft = _Draft(attempt, attempts.runs_away(attempt))
        words = self._words(attempt, language)
        # What looks like a loop may be a long run of one digit, which the sound can vouch for.
        whole = self._words(attempt, language, whole=True) if draft.runs_away else words
        counted = None
        if has_run(whole):
            timed = hearing.time(whole, language)
            counted = recounted(timed, hearing.voice, self.prompter.tokenizer, language)
        if counted:
            draft = _Draft(attempt)
        elif draft.runs_away and heard and window.own.duration >= SHORTEST_TO_HALVE:
            return draft
        words = counted or hearing.time(words, language)
        if not evidence.someone_speaks(heard, words, hearing.impression):
            return replace(draft, skipped=[_skipped(window, NO_SPEECH)])
        if self.again and evidence.is_a_guess(attempt, words, hearing.impression):
            return replace(draft, skipped=[replace(_skipped(window, NO_TEXT), text=_text(words))])
        words, skipped = self._checked(words, hearing, language, heard)
        words = respelled(words, hearing, language)
        cut_off = attempt.result.stop_reason == stopping.TOKEN_LIMIT
        words = _up_to_last_clause(words) if cut_off else words
        if attempt.result.stop_reason == stopping.REPETITION and not counted:
            skipped.append(_skipped(window, LOOP))
        gaps = list(uncovered(window, words, self._verbatim, cut_off))
        if not (self._verbatim or gaps) and words and not words[-1].ends_clause:
            # The translation broke off in mid-sentence. The rest, heard alone, gives nonsense.
            skipped += [_skipped(rest, NO_TEXT) for rest in left_after(window, words)]
        return replace(draft, words=words, skipped=skipped, gaps=gaps)

    def _segments(self, draft: _Draft, hearing: Hearing, language: str) -> list[Segment]:
        """None of them reaches across the end of the lead-in."""
        words, window = draft.words, hearing.window
        # An aligner would stretch the words over any speech that they leave out.
        if self.aligner and words and not draft.gaps:
            words = self.aligner(words, hearing, language)
        template = draft.attempt.segment(language, int(window.start * 100), hearing.impression)
        seam, own = window.lead * FRAME_SECONDS, _own(words, window)
        before = [replace(word, end=min(word.end, seam)) for word in words[: len(words) - len(own)]]
        after = [replace(word, start=max(word.start, seam)) for word in own]
        stamp = self.prompter.special.first_timestamp
        phrases = [*into_phrases(before, stamp), *into_phrases(after, stamp)]
        return [into_segment(phrase, window, template) for phrase in phrases]

    def _words(self, attempt: Attempt, language: str, whole: bool = False) -> list[Spoken]:
        """The attempt's words, without a loop's later copies unless they are wanted `whole`."""
        result, tokenizer = attempt.result, self.prompter.tokenizer
        places = [
            place for place, token in enumerate(result.tokens) if token < tokenizer.special.eot
        ]
        text = [result.tokens[place] for place in places]
        surplus = stopping.surplus_tokens(text, shortest_loop(language))
        tokens = result.tokens[: places[-surplus]] if surplus and not whole else result.tokens
        words = into_words(tokens, result.logprobs, tokenizer, language)
        if not any(character.isalnum() for word in words for character in word.text):
            return []
        return words

    def _checked(
        self, words: list[Spoken], hearing: Hearing, language: str, heard: Detected
    ) -> tuple[list[Spoken], list[Skipped]]:
        """The words that were said, and a record of the others."""
        # Judged in the model's own phrases, lest one word timed astray count as made up.
        phrases = into_phrases(words, self.prompter.special.first_timestamp, pause=math.inf)
        verdicts = [
            verdict
            for phrase in phrases
            for verdict in evidence.made_up(phrase, hearing.voice, heard, self._verbatim)
        ]
        if not any(verdicts):
            return words, []
        dropped = []
        for made_up, pairs in groupby(zip(words, verdicts, strict=True), key=lambda pair: pair[1]):
            if made_up and (run := _own([word for word, _ in pairs], hearing.window)):
                start, end = map(hearing.window.clock, (run[0].start, run[-1].end))
                dropped.append(Skipped(start, end, MADE_UP, _text(run)))
        # Time the rest afresh, now that nothing crowds it.
        return hearing.time(list(compress(words, (not v for v in verdicts))), language), dropped


def _own(words: Sequence[Spoken], window: Window) -> list[Spoken]:
    """The words that lie mostly after the window's lead-in."""
    return [word for word in words if word.start + word.end > 2 * window.lead * FRAME_SECONDS]


def _up_to_last_clause(words: list[Spoken]) -> list[Spoken]:
    """Of text that was cut off, the part to keep. Its last word may be only half of one."""
    counts = range(len(words) - 1, len(words) // 2, -1)
    return words[: next((n for n in counts if words[n - 1].ends_clause), -1)]


def _around(
    found: Iterable[Segment | Skipped], start: float, end: float
) -> Iterator[Segment | Skipped]:
    """The findings, now that words are known to lie from `start` to `end`."""
    for item in found:
        if isinstance(item, Segment) or item.end <= start or end <= item.start:
            yield item
        elif not item.text:
            parts = replace(item, end=start), replace(item, start=end)
            yield from (part for part in parts if part.start < part.end)


def _text(words: Sequence[Spoken]) -> str:
    return "".join(word.text for word in words)


def _skipped(window: Window, reason: str) -> Skipped:
    return Skipped(window.own.clock(0), window.clock(window.duration), reason)
