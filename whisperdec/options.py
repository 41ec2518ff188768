"""Every option, declared once with its default, its meaning and its check.

The command line builds its flags from these fields, and the API takes them as keywords.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field, fields
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

from whisperdec.errors import OptionError

MAX_BATCH_SIZE = 256
MAX_PROMPT_LENGTH = 100_000


def _option(default: Any, help: str, **details: Any) -> Any:
    """Details: the `range` of a number, a `short` flag, and the `group` to list it under."""
    return field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True)
class _Checked:
    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        """Build from a caller's keywords, refusing unknown ones."""
        known = [option.name for option in fields(cls)]
        for name in sorted(keywords.keys() - known):
            guess = get_close_matches(name, known, n=1)
            raise OptionError(f"unknown option {name!r}" + "".join(f": try {g}" for g in guess))
        return cls(**keywords)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not option.default and (wanted := _unmet(option, value)):
                raise OptionError(f"{option.name} must be {wanted}, not {value!r}")


def _unmet(option: Field[Any], value: Any) -> str | None:
    """What the value should have been, if it is not."""
    kinds = get_args(option.type) or (option.type,)
    literal = next((k for k in (option.type, *kinds) if get_origin(k) is Literal), None)
    if literal and value not in get_args(literal):
        return "one of " + ", ".join(get_args(literal))
    if "range" in option.metadata:
        low, high = option.metadata["range"]
        kind, name = (Integral, "a whole number") if int in kinds else (Real, "a number")
        if not (isinstance(value, kind) and low <= value <= high):
            return f"{name} from {low} to {high}" if high < inf else f"{name}, {low} or more"
    if str in kinds and not isinstance(value, str | os.PathLike):
        return "a string"
    if bool in kinds and not isinstance(value, bool):
        return "True or False"
    return None


@dataclass(frozen=True)
class Hardware(_Checked):
    """Where and how a model runs."""

    device: str | None = _option(None, "cpu, cuda, cuda:1 or mps. Default: cuda if present.")
    precision: Literal["int8", "float32", "float16", "bfloat16"] | None = _option(
        None, "Default: int8 on x86 CPUs, float16 on CUDA, float32 elsewhere."
    )
    threads: int | None = _option(None, "CPU threads. Default: one a core.", range=(1, 1024))


@dataclass(frozen=True)
class Options(_Checked):
    """What to make of a recording."""

    language: str | None = _option(
        None,
        "A code or name, or several such as en,de to choose among. Default: detected.",
        short="-l",
    )
    task: Literal["transcribe", "translate"] = _option("transcribe", "translate gives English.")
    words: bool = _option(False, "Give each word its times and probability.")
    initial_prompt: str | None = _option(None, "Text whose spelling and style to follow.")
    multilingual: bool = _option(False, "Detect the language of each stretch of speech.")
    aligner: Literal["attention", "ctc"] = _option(
        "attention", "Where times come from. ctc is sharper, slower, and implies words."
    )
    aligner_model: str | None = _option(
        None, "A wav2vec2 hub id or folder for the ctc aligner. Default: one for English."
    )
    preset: Literal["default", "reference"] = _option(
        "default", "reference decodes exactly as openai-whisper does, in float32."
    )

    temperature: float = _option(
        0.0, "Of the first attempt; 0 is greedy.", range=(0, 2), group="Decoding"
    )
    temperature_increment_on_fallback: float = _option(
        0.2,
        "Added for each retry, up to 1. With 0 there is one attempt.",
        range=(0, 1),
        group="Decoding",
    )
    top_k: int = _option(
        0, "Sample from this many best tokens; 0 is all.", range=(0, inf), group="Decoding"
    )
    top_p: float = _option(
        1.0,
        "Sample from the best tokens that hold this much probability.",
        range=(0, 1),
        group="Decoding",
    )
    seed: int = _option(0, "Seed for sampling.", range=(0, inf), group="Decoding")
    max_initial_timestamp: float = _option(
        1.0, "Latest first timestamp of a window, in seconds.", range=(0, 30), group="Decoding"
    )
    compression_ratio_threshold: float = _option(
        2.4, "Retry text that compresses more than this.", range=(0, inf), group="Decoding"
    )
    logprob_threshold: float = _option(
        -1.0, "Retry text whose mean log-probability is lower.", range=(-inf, 0), group="Decoding"
    )
    no_speech_threshold: float = _option(
        0.6, "Doubt text where the no-speech probability is higher.", range=(0, 1), group="Decoding"
    )
    batch_size: int = _option(
        16, "Windows decoded together.", range=(1, MAX_BATCH_SIZE), group="Decoding"
    )

    # Without help text, these have no flag.
    suppress_tokens: Sequence[int] = ()
    """Token ids to ban, beside the symbols and control tokens."""
    processors: Sequence[Callable[..., Any]] = ()
    """Logits processors to run before the timestamp rules."""
    stack: Sequence[Callable[..., Any]] | None = None
    """The whole list of processors, in place of the default one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.initial_prompt or "") > MAX_PROMPT_LENGTH:
            raise OptionError(f"initial_prompt is longer than {MAX_PROMPT_LENGTH} characters")
        for processors in (self.processors, self.stack or ()):
            if not (isinstance(processors, Sequence) and all(map(callable, processors))):
                raise OptionError("processors and stack take a list of functions")
        if self.stack is not None:
            self._refuse(
                "a stack of your own", "processors", "suppress_tokens", "max_initial_timestamp"
            )
        if self.preset == "reference":
            self._refuse("the reference preset", "words", "aligner", "multilingual")
        if self.task == "translate":
            self._refuse("translation, whose words are not the spoken ones", "aligner")
        if self.aligner != "ctc":
            self._refuse("the attention aligner", "aligner_model")
        if self.temperatures == [0]:
            self._refuse("greedy decoding and no retries", "top_k", "top_p", "seed")

    @property
    def languages(self) -> list[str]:
        return [] if self.language is None else [name.strip() for name in self.language.split(",")]

    @property
    def temperatures(self) -> list[float]:
        """Of each attempt at a window."""
        step = self.temperature_increment_on_fallback
        retries = int(max(1 - self.temperature, 0) / step + 1e-6) if step else 0
        return [round(self.temperature + step * retry, 6) for retry in range(min(retries, 20) + 1)]

    @property
    def gives_words(self) -> bool:
        return self.words or self.aligner == "ctc"

    def _refuse(self, other: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) not in (getattr(Options, name), []):
                raise OptionError(f"{name} cannot be honoured with {other}")
