"""Live decoding of speech that is still going on: which words are settled, and what to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from whisperdec.audio.windows import VAD_FRAME_SECONDS, Window
from whisperdec.decoding import stopping
from whisperdec.decoding.request import Job
from whisperdec.decoding.state import Stack
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.hallucination import Guards
from whisperdec.pipeline.window.respelling import respelled
from whisperdec.timing.matching import bare
from whisperdec.timing.segments import into_words
from whisperdec.timing.words import TimedWord

SURE_LAG, DOUBTFUL_LAG, LONGEST_LAG = 0.3, 0.9, 2.0
"""Seconds of audio that must follow a word to settle it: at probability 1, at 0, and at most."""
TOKENS_A_SECOND = 20
"""A token budget above any real speech. It cuts short what the model adds to a half-spoken word."""

LONGEST_KEPT, SHORTEST_KEPT = 7.0, 2.0
"""Seconds of confirmed speech that are encoded again, as context for the next words."""
CLAUSE_BONUS = 0.2
"""Seconds of pause that punctuation is worth, in choosing where to cut."""


@dataclass(frozen=True)
class Hypothesis:
    """The words in a window so far. The confirmed ones are forced in each new decoding."""

    confirmed: Sequence[TimedWord] = ()
    open: Sequence[TimedWord] = ()

    @property
    def settled_until(self) -> float:
        return self.confirmed[-1].end if self.confirmed else 0.0

    def revised(
        self, encoded: EncodedWindow, language: str, context: Sequence[int], stack: Stack
    ) -> Job["Hypothesis | None"]:
        """A new hypothesis with the open words decoded again, or None if decoding did not end."""
        prompter, window = encoded.prompter, encoded.window
        forced, prompt = _tokens(self.confirmed), prompter.prompt(language, context, timed=False)
        request = prompter.request(prompt, 0.0, window.offset, forced)
        room = round(TOKENS_A_SECOND * (max(window.duration - self.settled_until, 0) + 1))
        result = yield replace(
            request,
            stack=stack,
            limit=min(len(forced) + room, TEXT_POSITIONS - len(prompt)),
            stop_rules=[stopping.Repetition(prompter.special.eot, len(forced))],
            draft=_tokens(self.open),
            audio_end=window.duration,
            speech_end=window.speech_end,
        )
        if result.stop_reason != stopping.END_OF_TEXT:
            return None
        fresh = result.tokens[len(forced) :], result.logprobs[len(forced) :]
        words = [w for w in into_words(*fresh, prompter.tokenizer, language) if bare(w.text)]
        timed = yield from encoded.time([*self.confirmed, *words], language)
        timed = yield from respelled(timed, encoded, language, first=len(self.confirmed))
        return Hypothesis(timed[: len(self.confirmed)], timed[len(self.confirmed) :])

    def settled(self, before: "Hypothesis", duration: float) -> int:
        """How many open words more audio is unlikely to change, given the last hypothesis."""

        def is_settled(index: int) -> bool:
            word = self.open[index]
            agreed = index < len(before.open) and bare(before.open[index].text) == bare(word.text)
            lag = DOUBTFUL_LAG + (SURE_LAG - DOUBTFUL_LAG) * word.probability
            return duration - word.end >= (
                lag if agreed and word.focus >= Guards.unfocused else LONGEST_LAG
            )

        # The last word's punctuation is a guess until the next word or the end of the turn.
        return len(list(takewhile(is_settled, range(len(self.open) - 1))))

    def confirming(self, count: int) -> "Hypothesis":
        return Hypothesis([*self.confirmed, *self.open[:count]], self.open[count:])

    def trimmed(self, window: Window) -> tuple[Window, "Hypothesis"]:
        """The window and hypothesis, less the oldest confirmed speech once there is much."""
        cuts = [
            (after.start - word.end + CLAUSE_BONUS * word.ends_clause, count, word, after)
            for count, (word, after) in enumerate(pairwise(self.confirmed), start=1)
            if SHORTEST_KEPT <= self.settled_until - after.start <= LONGEST_KEPT - SHORTEST_KEPT
        ]
        if self.settled_until <= LONGEST_KEPT or not cuts:
            return window, self
        _, count, word, after = max(cuts)
        frame = int((word.end + after.start) / 2 / VAD_FRAME_SECONDS)
        gone = frame * VAD_FRAME_SECONDS
        kept, rest = (
            [replace(w, start=w.start - gone, end=w.end - gone) for w in words]
            for words in (self.confirmed[count:], self.open)
        )
        return window.part(frame), Hypothesis(kept, rest)


def _tokens(words: Sequence[TimedWord]) -> list[int]:
    return [token for word in words for token in word.tokens]
