"""What the model gives before any text: the language and no-speech probabilities."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Probabilities:
    languages: dict[str, float]
    """The probability of each allowed language, normalised over all that the model knows."""
    confidence: float
    """The probability of the likeliest language, allowed or not."""
    no_speech_prob: float

    @property
    def language(self) -> str:
        return max(self.languages, key=self.languages.__getitem__)
