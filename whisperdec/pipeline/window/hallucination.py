"""Telling text that was spoken from text that the model made up. Its wording plays no part.

The best sign is focus: a spoken word's attention falls on its own sound, while an invented one's
is spread thin, or falls on the padding or on another word. A bark or a sneeze can hold attention
too, so the less sure the detector is, the more the words themselves have to show.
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
    """The thresholds that keep invented text out, and the verdicts that they give."""

    on: bool = True
    """Off, every verdict keeps the text."""

    focused: float = FOCUSED
    """The focus of a *clear* word. Spoken words mostly score above 0.5."""
    unfocused: float = 0.2
    """Invented words mostly score below 0.1."""
    focused_phrase: float = 1 / 3
    """A mean over several words is steadier, so it can be held to more than `unfocused`."""
    several_words: int = 3
    """Enough for their focus to be trusted."""
    shortest_token: float = 0.06
    """Seconds. Nobody keeps up a faster pace."""

    likely_word: float = 0.3
    """The probability of a clear word. Text that is written on noise mostly begins below it."""
    lone_word: float = 0.45
    """For a brief sound at which the detector stirs. Barks and cries have reached 0.42."""
    very_likely_word: float = 0.7
    """For a word that the detector does not hear at all."""
    convincing_words: int = 3
    """So many different clear words are speech, whatever the detector says: song, say."""
    convincing_language: float = 0.75
    """The probability of the likeliest language. Noise and music have reached 0.72."""

    guess_no_speech: float = 0.3
    """From this no-speech probability, a second try's text must reach `guess_logprob`."""
    guess_logprob: float = -0.65
    """What the model writes on laughter and fillers is less likely than this."""
    hopeless_logprob: float = -1.5
    """Below this, a second try's text is a guess on any sound."""
    second_tries: int = 3
    """Doubtful texts in a row that may each leave speech for another try. It bounds the work."""
    shortest_to_halve: float = 6.0
    """Seconds. In less, nobody really says a phrase often enough to look like a loop."""

    def someone_speaks(
        self, heard: Detected, words: Sequence[TimedWord], probabilities: Probabilities
    ) -> bool:
        """Whether a window's text is of speech at all."""
        clear = self._clear(words)
        match heard if self.on else Detected.SPEECH:
            case Detected.SPEECH:
                return True
            case Detected.A_WORD:
                return any(word.focus >= self.unfocused for word in words)
            case Detected.PERHAPS:
                return bool(clear)
        spellings = {"".join(filter(str.isalnum, word.text.casefold())) for word in clear}
        return len(spellings) >= self.convincing_words or (
            self.sounds_like_language(probabilities)
            and any(word.probability >= self.very_likely_word for word in clear)
        )

    def sounds_like_language(self, probabilities: Probabilities) -> bool:
        return probabilities.confidence >= self.convincing_language

    def are_lone_words(self, words: Sequence[TimedWord]) -> bool:
        """Whether to keep the text of a brief sound, where no other words vouch for it."""
        likely = all(word.probability >= self.likely_word for word in words)
        return likely and any(word.probability >= self.lone_word for word in self._clear(words))

    def is_a_guess(
        self, words: Sequence[TimedWord], logprob: float, probabilities: Probabilities
    ) -> bool:
        """For sound that the model has passed over once: often it had reason, as with an "um"."""
        if len(words) < self.several_words:
            return self.on and not self.are_lone_words(words)
        doubt = probabilities.no_speech_prob > self.guess_no_speech
        return self.on and logprob < (self.guess_logprob if doubt else self.hopeless_logprob)

    def made_up(
        self, phrase: Sequence[TimedWord], voice: Voice, heard: Detected, verbatim: bool
    ) -> list[bool]:
        """For each word of a phrase, in a window where someone speaks, whether it was never said.

        The words of a translation are not `verbatim`: some rightly have no sound of their own.
        """
        if not self.on or self._lies_on_other_sound(phrase, voice, heard):
            return [self.on] * len(phrase)
        verdicts = []
        for unfocused, group in groupby(phrase, key=lambda word: word.focus < self.unfocused):
            run = list(group)
            pace = median((word.end - word.start) / sum(word.sounded) for word in run)
            long_enough = len(run) == len(phrase) or (verbatim and len(run) >= self.several_words)
            verdicts += [unfocused and long_enough and pace < self.shortest_token] * len(run)
        return verdicts

    def _lies_on_other_sound(
        self, phrase: Sequence[TimedWord], voice: Voice, heard: Detected
    ) -> bool:
        spans = ((int(w.start / TIMESTAMP_STEP), int(w.end / TIMESTAMP_STEP)) for w in phrase)
        voiced = np.concatenate([voice.voiced[first : last + 1] for first, last in spans])
        focus, several = fmean(word.focus for word in phrase), len(phrase) >= self.several_words
        if voiced.max() < CERTAIN and several and focus < self.focused_phrase:
            return True
        # Where the detector does hear the window's speech, its doubt has more weight.
        doubtful = focus < self.unfocused or (heard == Detected.SPEECH and not self._clear(phrase))
        return doubtful and bool(voiced.mean() < SPEECH_STARTS)

    def _clear(self, words: Sequence[TimedWord]) -> list[TimedWord]:
        return [w for w in words if w.focus >= self.focused and w.probability >= self.likely_word]
