"""The ids that follow the text tokens: end, start, languages, controls, timestamps."""

from dataclasses import dataclass
from functools import cached_property

from whisperdec.errors import ModelError, OptionError
from whisperdec.tokenizer.languages import LANGUAGES

TIMESTAMP_STEP = 0.02
"""Seconds from one timestamp token to the next."""

_TIMESTAMP_COUNT = 1501  # 0.00 to 30.00
_CONTROLS = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
_ENGLISH_ONLY_SIZE = 51864
_LANGUAGE_COUNTS = {_ENGLISH_ONLY_SIZE: 99, 51865: 99, 51866: 100}  # by vocabulary size


@dataclass(frozen=True)
class SpecialTokens:
    """Every special id, from the vocabulary size alone: checkpoints disagree on the names."""

    vocab_size: int

    def __post_init__(self) -> None:
        if self.vocab_size not in _LANGUAGE_COUNTS:
            sizes = ", ".join(map(str, _LANGUAGE_COUNTS))
            raise ModelError(
                f"a vocabulary of {self.vocab_size} tokens is not one of Whisper's ({sizes})"
            )

    @cached_property
    def multilingual(self) -> bool:
        return self.vocab_size != _ENGLISH_ONLY_SIZE

    @cached_property
    def languages(self) -> tuple[str, ...]:
        """Codes in id order. English-only models have these ids too, and never use them."""
        return tuple(LANGUAGES)[: _LANGUAGE_COUNTS[self.vocab_size]]

    @cached_property
    def eot(self) -> int:
        """End of text, and the number of text tokens."""
        return self.first_timestamp - len(self._names)

    @cached_property
    def sot(self) -> int:
        return self._id("startoftranscript")

    @cached_property
    def translate(self) -> int:
        return self._id("translate")

    @cached_property
    def transcribe(self) -> int:
        return self._id("transcribe")

    @cached_property
    def start_of_lm(self) -> int:
        return self._id("startoflm")

    @cached_property
    def start_of_prev(self) -> int:
        return self._id("startofprev")

    @cached_property
    def no_speech(self) -> int:
        return self._id("nospeech")

    @cached_property
    def no_timestamps(self) -> int:
        return self._id("notimestamps")

    @cached_property
    def first_timestamp(self) -> int:
        return self.vocab_size - _TIMESTAMP_COUNT

    def language_token(self, code: str) -> int:
        if code not in self.languages:
            advice = "; large-v3 and turbo do" if code in LANGUAGES else ""
            raise OptionError(f"this model does not know the language {code!r}{advice}")
        return self._id(code)

    def timestamp(self, seconds: float) -> int:
        """The timestamp token nearest to a time in the window."""
        step = round(seconds / TIMESTAMP_STEP)
        return self.first_timestamp + min(max(step, 0), _TIMESTAMP_COUNT - 1)

    def seconds(self, token: int) -> float:
        """The time that a timestamp token stands for."""
        return round((token - self.first_timestamp) * TIMESTAMP_STEP, 2)

    def start_sequence(self, language: str, task: str) -> list[int]:
        """The tokens that open a window's transcript."""
        if task not in ("transcribe", "translate"):
            raise OptionError(f"unknown task {task!r}; choose transcribe or translate")
        if not self.multilingual:
            return [self.sot]
        return [self.sot, self.language_token(language), self._id(task)]

    def spelling(self, token: int) -> str:
        """A special token written out, such as `<|en|>` or `<|1.50|>`."""
        if token >= self.first_timestamp:
            return f"<|{self.seconds(token):.2f}|>"
        return f"<|{self._names[token - self.eot]}|>"

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return ("endoftext", "startoftranscript", *self.languages, *_CONTROLS)

    def _id(self, name: str) -> int:
        return self.eot + self._names.index(name)
