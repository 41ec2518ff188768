"""Timing an attempt's words and checking them against the audio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, groupby, islice

from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import Window
from whisperdec.decoding import stopping
from whisperdec.decoding.request import Job
from whisperdec.pipeline.window.attempts import Attempts
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.prompting import Attempt
from whisperdec.pipeline.window.respelling import respelled
from whisperdec.pipeline.window.token_rates import shortest_loop
from whisperdec.records import NO_SPEECH, Skipped
from whisperdec.timing.coverage import left_after, uncovered
from whisperdec.timing.lead_in import own_words
from whisperdec.timing.repeats import has_run, recounted
from whisperdec.timing.segments import into_phrases, into_words
from whisperdec.timing.words import TimedWord
from whisperdec.tokenizer import Tokenizer

NO_TEXT, MADE_UP, LOOP = "speech without text", "text without speech", "a loop was cut short"


@dataclass(frozen=True)
class Checked:
    attempt: Attempt
    runs_away: bool = False
    words: list[TimedWord] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    gaps: list[Window] = field(default_factory=list)
    """The parts of the window with speech that no word covers."""

    @property
    def faults(self) -> tuple[bool, bool, float, int]:
        """A sort key with the worst kind of fault first, so that the better attempt is lower."""
        left_out = sum(gap.speech_seconds for gap in self.gaps)
        return self.runs_away, not self.words, left_out, len(self.skipped)


def check(attempts: Attempts, attempt: Attempt, second_try: bool) -> Job[Checked]:
    encoded, language, window = attempts.encoded, attempts.language, attempts.encoded.window
    prompter, guards, result = encoded.prompter, encoded.prompter.guards, attempt.result
    presence, verbatim = detected(window), prompter.task == "transcribe"
    checked = Checked(attempt, attempts.runs_away(attempt))

    # What looks like a loop may be a long run of one digit, which the sound can vouch for.
    words, counted = words_of(attempt, prompter.tokenizer, language, loop_too=True), None
    if guards.on and has_run(words):
        timed = yield from encoded.time(words, language)
        counted = recounted(timed, encoded.voice, prompter.tokenizer, language)
    if counted:
        checked = Checked(attempt)
    elif checked.runs_away:
        if presence and attempts.can_halve:
            return checked
        words = words_of(attempt, prompter.tokenizer, language)
    words = counted or (yield from encoded.time(words, language))

    probabilities = yield from encoded.probabilities()
    if not guards.someone_speaks(presence, words, probabilities):
        return replace(checked, skipped=[skipped_span(window, NO_SPEECH)])
    if second_try and guards.is_a_guess(words, result.avg_logprob, probabilities):
        return replace(checked, skipped=[skipped_span(window, NO_TEXT, _text(words))])
    words, skipped = yield from _without_made_up(words, encoded, language, presence)
    words = yield from respelled(words, encoded, language)
    if cut_off := result.stop_reason == stopping.TOKEN_LIMIT:
        words = _up_to_last_clause(words)
    if result.stop_reason == stopping.REPETITION and not counted:
        skipped.append(skipped_span(window, LOOP))
    gaps = list(uncovered(window, words, verbatim, cut_off))
    if not (verbatim or gaps) and words and not words[-1].ends_clause:
        # The translation broke off in mid-sentence. The rest, decoded alone, gives nonsense.
        skipped += [skipped_span(rest, NO_TEXT) for rest in left_after(window, words)]
    return replace(checked, words=words, skipped=skipped, gaps=gaps)


def words_of(
    attempt: Attempt, tokenizer: Tokenizer, language: str, loop_too: bool = False
) -> list[TimedWord]:
    """The attempt's words, not yet timed. A loop's later copies come only with `loop_too`."""
    tokens = attempt.result.tokens
    places = [place for place, token in enumerate(tokens) if token < tokenizer.special.eot]
    surplus = stopping.surplus_tokens([tokens[place] for place in places], shortest_loop(language))
    kept = tokens[: places[-surplus]] if surplus and not loop_too else tokens
    words = into_words(kept, attempt.result.logprobs, tokenizer, language)
    return words if any(map(str.isalnum, _text(words))) else []


def skipped_span(window: Window, reason: str, text: str = "") -> Skipped:
    return Skipped(window.own.clock(0), window.clock(window.duration), reason, text)


def _without_made_up(
    words: list[TimedWord], encoded: EncodedWindow, language: str, presence: Detected
) -> Job[tuple[list[TimedWord], list[Skipped]]]:
    """The words that are not hallucinated, and a `Skipped` record for each run of the rest."""
    prompter, verbatim = encoded.prompter, encoded.prompter.task == "transcribe"
    # Judge whole phrases, so that one badly timed word does not count as made up.
    phrases = into_phrases(words, prompter.special.first_timestamp, pause=math.inf)
    verdicts = [prompter.guards.made_up(p, encoded.voice, presence, verbatim) for p in phrases]
    words, dropped = yield from _without(words, list(chain(*verdicts)), encoded, language)
    # The rest of an invented phrase may have held a real word's sound, and now be left with none.
    remaining, squeezed = iter(words), list[bool]()
    for verdict in verdicts:
        if rest := list(islice(remaining, verdict.count(False))):
            squeezed += [any(verdict) and prompter.guards.is_squeezed(rest)] * len(rest)
    words, more = yield from _without(words, squeezed, encoded, language)
    return words, dropped + more


def _without(
    words: list[TimedWord], made_up: Sequence[bool], encoded: EncodedWindow, language: str
) -> Job[tuple[list[TimedWord], list[Skipped]]]:
    """The other words, timed afresh now that nothing crowds them, and spans for those dropped."""
    if not any(made_up):
        return words, []
    dropped = []
    for drop, pairs in groupby(zip(words, made_up, strict=True), key=lambda pair: pair[1]):
        if drop and (run := own_words([word for word, _ in pairs], encoded.window)):
            start, end = map(encoded.window.clock, (run[0].start, run[-1].end))
            dropped.append(Skipped(start, end, MADE_UP, _text(run)))
    said = list(compress(words, (not drop for drop in made_up)))
    return (yield from encoded.time(said, language)), dropped


def _up_to_last_clause(words: list[TimedWord]) -> list[TimedWord]:
    """Trim text that was cut off to its last whole clause, or else drop its last word.

    That word may be only half of one.
    """
    counts = range(len(words) - 1, len(words) // 2, -1)
    return words[: next((n for n in counts if words[n - 1].ends_clause), -1)]


def _text(words: Sequence[TimedWord]) -> str:
    return "".join(word.text for word in words)
