"""Telling real speech from hallucinated text, with no regard to the wording.

The best sign is focus: a real word's cross-attention falls on its own sound, while a hallucinated
one's is spread thin, or falls on the padding or on another word. A bark or a sneeze can hold
attention too, so the less sure the speech detector is, the higher the words themselves must score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, median

import numpy as np

from whisperdec.audio.presence import Detected
from whisperdec.audio.windows import CERTAIN, SPEECH_STARTS
from whisperdec.pipeline.window.probabilities import Probabilities
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import FOCUSED, TimedWord
from whisperdec.tokenizer import TIMESTAMP_STEP


@dataclass(frozen=True)
class Guards:
    """The thresholds that keep hallucinated text out, and the tests that apply them."""

    on: bool = True
    """If False, every test keeps the text."""

    focused: float = FOCUSED
    """The least focus of a *clear* word. Real words mostly score above 0.5."""
    unfocused: float = 0.2
    """The focus below which a word is suspect. Hallucinated words mostly score below 0.1."""
    focused_phrase: float = 1 / 3
    """The least mean focus of a phrase. A mean varies less, so this can exceed `unfocused`."""
    several_words: int = 3
    """How many words it takes for their focus to be trusted."""
    shortest_token: float = 0.06
    """The fewest seconds a token can take. Nobody keeps up a faster pace."""

    likely_word: float = 0.3
    """The least probability of a clear word. Text decoded from noise mostly begins below it."""
    lone_word: float = 0.45
    """The least probability of a word on a brief, faint detection. Barks and cries reached 0.42."""
    very_likely_word: float = 0.7
    """The least probability of a word in which the speech detector finds nothing."""
    convincing_words: int = 3
    """This many different clear words count as speech whatever the detector says, as in song."""
    convincing_language: float = 0.75
    """The top language probability from which sound is speech. Noise and music reached 0.72."""

    guess_no_speech: float = 0.3
    """From this no-speech probability, a second try's text must reach `guess_logprob`."""
    guess_logprob: float = -0.65
    """A mean log-probability that text decoded from laughter and fillers stays below."""
    hopeless_logprob: float = -1.5
    """The mean log-probability below which a second try's text is dropped, on any audio."""
    second_tries: int = 3
    """How many unlikely results in a row may each lead to another try. It bounds the work."""
    shortest_to_halve: float = 6.0
    """The shortest window to halve, in seconds. In less, real speech cannot look like a loop."""

    def someone_speaks(
        self, presence: Detected, words: Sequence[TimedWord], probabilities: Probabilities
    ) -> bool:
        """Whether a window holds speech at all, by the speech detector and the decoded words."""
        clear = self._clear(words)
        match presence if self.on else Detected.SPEECH:
            case Detected.SPEECH:
                return True
            case Detected.A_WORD:
                return any(word.focus >= self.unfocused for word in words)
            case Detected.PERHAPS:
                return len(clear) > 1 or any(word.probability >= self.lone_word for word in clear)
        spellings = {"".join(filter(str.isalnum, word.text.casefold())) for word in clear}
        return len(spellings) >= self.convincing_words or (
            self.sounds_like_language(probabilities)
            and any(word.probability >= self.very_likely_word for word in clear)
        )

    def sounds_like_language(self, probabilities: Probabilities) -> bool:
        return probabilities.confidence >= self.convincing_language

    def are_lone_words(self, words: Sequence[TimedWord]) -> bool:
        """Whether to keep the text of a brief sound, which has no other words around it."""
        likely = all(word.probability >= self.likely_word for word in words)
        return likely and any(word.probability >= self.lone_word for word in self._clear(words))

    def is_a_guess(
        self, words: Sequence[TimedWord], logprob: float, probabilities: Probabilities
    ) -> bool:
        """Whether to drop a second try's text. The first often skips for a reason, such as "um"."""
        if len(words) < self.several_words:
            return self.on and not self.are_lone_words(words)
        doubt = probabilities.no_speech_prob > self.guess_no_speech
        return self.on and logprob < (self.guess_logprob if doubt else self.hopeless_logprob)

    def made_up(
        self, phrase: Sequence[TimedWord], voice: Voice, presence: Detected, verbatim: bool
    ) -> list[bool]:
        """For each word of a phrase, whether it is hallucinated. The window must hold speech.

        The words of a translation are not `verbatim`: some rightly have no sound of their own.
        """
        if not self.on or self._lies_on_other_sound(phrase, voice, presence):
            return [self.on] * len(phrase)
        verdicts = []
        for unfocused, group in groupby(phrase, key=lambda word: word.focus < self.unfocused):
            run = list(group)
            long_enough = len(run) == len(phrase) or (verbatim and len(run) >= self.several_words)
            verdicts += [unfocused and long_enough and self.is_squeezed(run)] * len(run)
        return verdicts

    def is_squeezed(self, words: Sequence[TimedWord]) -> bool:
        """Whether the words have less time than anyone could say them in."""
        pace = median((word.end - word.start) / sum(word.sounded) for word in words)
        return pace < self.shortest_token

    def _lies_on_other_sound(
        self, phrase: Sequence[TimedWord], voice: Voice, presence: Detected
    ) -> bool:
        spans = ((int(w.start / TIMESTAMP_STEP), int(w.end / TIMESTAMP_STEP)) for w in phrase)
        voiced = np.concatenate([voice.voiced[first : last + 1] for first, last in spans])
        focus, several = fmean(word.focus for word in phrase), len(phrase) >= self.several_words
        if voiced.max() < CERTAIN and several and focus < self.focused_phrase:
            return True
        # Where the detector is sure of speech elsewhere in the window, its doubt counts for more.
        doubtful = focus < self.unfocused or (
            presence == Detected.SPEECH and not self._clear(phrase)
        )
        return doubtful and bool(voiced.mean() < SPEECH_STARTS)

    def _clear(self, words: Sequence[TimedWord]) -> list[TimedWord]:
        return [w for w in words if w.focus >= self.focused and w.probability >= self.likely_word]
