"""Each window's language, from its own audio and the votes of the windows before it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import Window
from whisperdec.decoding.request import Job, Wait
from whisperdec.pipeline.window import language
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.pipeline.window.language import Vote, Votes, leading
from whisperdec.pipeline.window.token_rates import sized

Encoder = Callable[[Window], Job[EncodedWindow]]


class Choice(NamedTuple):
    votes: Votes
    """The votes so far, with this window's included."""
    stretches: Sequence[tuple[Window, str | None]]
    """The window or its parts, each with its language if that is known."""
    encoded: EncodedWindow | None = None
    """The audio that the job's slot now holds."""


@dataclass(frozen=True)
class Ballot:
    """The futures through which one window gets the language votes so far and passes them on.

    Its job sets `after` before it decodes, from `before` and its own audio alone. So the next job
    does not wait long, and a job that starts over comes to the same votes again.
    """

    first: Future[Votes]
    """The recording's first votes, which size each window without waiting for the one before."""
    before: Future[Votes]
    after: Future[Votes] = field(default_factory=Future)

    @classmethod
    def opening(cls, votes: Votes) -> Self:
        known = Future[Votes]()
        known.set_result(votes)
        return cls(known, known)

    def following(self, was_first: bool) -> "Ballot":
        return Ballot(self.after if was_first else self.first, self.after)

    def one_language(self, window: Window, sample: Window | None, encode: Encoder) -> Job[Choice]:
        """The language of most of the speech so far. A `sample` votes in the window's place."""
        encoded, probs = None, {}
        if sample or detected(window) >= Detected.A_WORD:
            (first,) = yield Wait([self.first])
            encoded = yield from encode(sample or sized(window, leading(first))[0])
            probs = (yield from encoded.probabilities()).languages
        (votes,) = yield Wait([self.before])
        votes = language.counted(votes, probs, (sample or window).speech_seconds)
        return self._cast(Choice(votes, [(window, leading(votes))], encoded))

    def many_languages(self, window: Window, encode: Encoder) -> Job[Choice]:
        """A language for each stretch between pauses. The last one alone is passed on."""
        parts = language.stretches(window) if window.has_speech else []
        encoded, probs = None, []
        for part in parts:
            encoded = yield from encode(part)
            probs.append((yield from encoded.probabilities()).languages)
        (votes,) = yield Wait([self.before])
        if not parts:
            return self._cast(Choice(votes, [(window, leading(votes))]))
        labelled = language.by_language(parts, probs, leading(votes))
        return self._cast(
            Choice((Vote(labelled[-1][1], window.speech_seconds),), labelled, encoded)
        )

    def _cast(self, choice: Choice) -> Choice:
        if not self.after.done():
            self.after.set_result(choice.votes)
        return choice
