"""The options of a call, each declared once with its default, its meaning and its check.

The command line builds its flags from these fields, and the API takes them as keywords.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from math import inf
from pathlib import Path
from typing import Any, Literal

from whisperdec.errors import OptionError, TextError
from whisperdec.files.textfile import ReadPath, read_text
from whisperdec.options import parsing
from whisperdec.options.declaring import Checked, option
from whisperdec.options.presets import PRESETS, Preset

MAX_BATCH_SIZE, MAX_SEQUENCES = 256, 16
MAX_PROMPT_LENGTH = 100_000
MAX_TOKENS = 224
"""The most tokens in a window's text. The other half of the decoder's positions is context."""
SMALLEST_INCREMENT = 0.01
"""The smallest step of the temperature fallback, which bounds the attempts at a window."""

_audio, _context, _search, _steering, _stopping, _decoding = (
    partial(option, group=group)
    for group in ("Audio", "Context", "Search", "Vocabulary and repetition", "Stopping", "Decoding")
)


@dataclass(frozen=True)
class Options(Checked):
    """What to make of a recording."""

    language: str | None = option(
        None,
        "A code or name, or several such as en,de to choose among. zh-TW gives traditional "
        "characters. Default: detected.",
        short="-l",
    )
    task: Literal["transcribe", "translate"] | None = option(
        None,
        "translate gives English. Default: transcribe, unless the model was made to translate.",
    )
    words: bool = option(False, "Give each word its times and probability.")
    preset: Literal["default", "accurate", "reference"] = option(
        "default", "accurate is slower; reference decodes exactly as openai-whisper does."
    )
    multilingual: bool = option(False, "Detect the language of each stretch of speech.")
    aligner: Literal["attention", "ctc"] = option(
        "attention", "Where times come from. ctc is sharper, slower, and implies words."
    )
    aligner_model: str | None = option(
        None, "A wav2vec2 hub id or folder for the ctc aligner. Default: one for English."
    )

    audio_track: int | None = _audio(None, "Counting from 1.", range=(1, inf))
    split_channels: bool = _audio(False, "Transcribe each channel alone, and label it.")
    clip_timestamps: Sequence[float] = _audio(
        (), "Only these seconds: start,end,start,end...", parse=parsing.times, flag=str
    )

    hotwords: Sequence[str] = option(
        (),
        "Spellings to favour, such as names, with commas.",
        parse=parsing.phrases,
        flag=list[str],
    )
    hotwords_file: str | None = _steering(None, "More hotwords, one a line.")
    encoding: str | None = _steering(
        None, "Of your text files, such as cp1251. Default: UTF-8, UTF-16 or Windows-1252."
    )
    hotword_boost: float = _steering(
        10.0, "The log-probability that a hotword is worth.", range=(0, 100)
    )
    ban: Sequence[str] = _steering(
        (), "Words or phrases never to write, with commas.", parse=parsing.phrases, flag=list[str]
    )
    logit_bias: Sequence[tuple[int | str, float]] = _steering(
        (), "TOKEN=BIAS, by id or text. Repeatable.", parse=parsing.biases, flag=list[str]
    )
    repeat_penalty: float = _steering(1.0, "Above 1, discourages recent tokens.", range=(0.1, 10))
    repeat_last_n: int = _steering(64, "The text tokens that count as recent.", range=(1, 448))
    no_repeat_ngram_size: int = _steering(
        0, "No run of this many text tokens comes twice in a window.", range=(0, MAX_TOKENS)
    )

    initial_prompt: str | None = _context(None, "Text whose spelling and style to follow.")
    prefix: str | None = _context(None, "Text that the transcript begins with.")
    condition_on_previous_text: bool | None = _context(
        None, "Prompt each window with the text before it. Default: only the reference preset."
    )
    carry_initial_prompt: bool = _context(False, "Keep the initial prompt before that text.")
    max_context: int = _context(
        MAX_TOKENS - 1, "Tokens for prompt, earlier text and prefix.", range=(0, MAX_TOKENS - 1)
    )

    beam_size: int | None = _search(
        None,
        f"Default: 1, or {PRESETS['accurate'].beams} with the accurate preset.",
        range=(1, MAX_SEQUENCES),
    )
    patience: float = _search(1.0, "Wait for this many endings a beam.", range=(0.1, 10))
    length_penalty: float | None = _search(
        None, "Rank by ((5 + length) / 6) to this power. Default: by length.", range=(0, 1)
    )
    best_of: int = _search(1, "Sequences to draw when sampling.", range=(1, MAX_SEQUENCES))
    temperature: float = _search(0.0, "Of the first attempt; 0 is greedy.", range=(0, 2))
    top_k: int = _search(0, "Sample from this many best tokens; 0 is all.", range=(0, inf))
    top_p: float = _search(
        1.0, "Sample from the best tokens that hold this much probability.", range=(0, 1)
    )
    seed: int = _search(0, "Seed for sampling.", range=(0, inf))

    stop: Sequence[str] = _stopping(
        (), "End the transcript before this text. Repeatable.", parse=parsing.texts, flag=list[str]
    )
    accept_pattern: Sequence[Sequence[int | None]] = _stopping(
        (), "Ids, with * for any, that end a sequence.", parse=parsing.patterns, flag=list[str]
    )
    fail_pattern: Sequence[Sequence[int | None]] = _stopping(
        (), "Ids, with * for any, that bring a retry.", parse=parsing.patterns, flag=list[str]
    )
    max_tokens: int = _stopping(MAX_TOKENS, "In one sequence.", range=(1, 447))
    ignore_eos: bool = _stopping(False, "Never choose end-of-text.")

    temperature_increment_on_fallback: float = _decoding(
        0.2, "Added for each retry, up to 1. With 0 there is one attempt.", range=(0, 1)
    )
    max_initial_timestamp: float = _decoding(
        1.0, "Latest first timestamp of a window, in seconds.", range=(0, 30)
    )
    compression_ratio_threshold: float = _decoding(
        2.4, "Retry text that compresses more than this.", range=(0, inf)
    )
    logprob_threshold: float = _decoding(
        -1.0, "Retry text whose mean log-probability is lower.", range=(-inf, 0)
    )
    no_speech_threshold: float = _decoding(
        0.6, "Doubt text where the no-speech probability is higher.", range=(0, 1)
    )
    batch_size: int | None = _decoding(
        None, "Windows decoded together. Default: 16, or on CUDA by free memory.",
        range=(1, MAX_BATCH_SIZE),
    )  # fmt: skip
    trace: str | None = _decoding(None, "A file for each step's candidates, as JSON lines.")

    guards: bool | None = _decoding(None, "Drop invented text and cut loops. Default: on.")

    # Without help text, these have no flag.
    suppress_tokens: Sequence[int] = ()
    """Token ids to ban, beside the symbols and control tokens."""
    processors: Sequence[Callable[..., Any]] = ()
    """Logits processors to run before the timestamp rules."""
    stack: Sequence[Callable[..., Any]] | None = None
    """The whole list of processors, in place of the default one."""
    stop_rules: Sequence[Callable[..., Any]] = ()
    """Functions from a sequence's tokens to a reason to stop, or None."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hotwords_file is not None and not isinstance(self.hotwords_file, ReadPath):
            self._read_hotwords(Path(self.hotwords_file))
        for name in "initial_prompt", "prefix":
            if len(getattr(self, name) or "") > MAX_PROMPT_LENGTH:
                raise OptionError(f"{name} is longer than {MAX_PROMPT_LENGTH} characters")
        if 0 < self.temperature_increment_on_fallback < SMALLEST_INCREMENT:
            raise OptionError(
                f"temperature_increment_on_fallback must be 0, or {SMALLEST_INCREMENT} or more"
            )
        for functions in (self.processors, self.stack or (), self.stop_rules):
            if not (isinstance(functions, Sequence) and all(map(callable, functions))):
                raise OptionError("processors, stack and stop_rules take a list of functions")
        for applies, other, names in self._conflicts():
            if applies:
                self.refuse(other, *names.split())

    @property
    def bundle(self) -> Preset:
        """The values that the preset stands for."""
        return PRESETS[self.preset]

    @property
    def languages(self) -> list[str]:
        return [] if self.language is None else [name.strip() for name in self.language.split(",")]

    @property
    def temperatures(self) -> list[float]:
        """The temperature of each attempt at a window."""
        step = self.temperature_increment_on_fallback
        retries = int(max(1 - self.temperature, 0) / step + 1e-6) if step else 0
        return [round(self.temperature + step * retry, 6) for retry in range(retries + 1)]

    @property
    def beams(self) -> int:
        return self.beam_size or (1 if self.temperature else self.bundle.beams)

    @property
    def conditions(self) -> bool:
        """Whether each window is prompted with the text before it."""
        given = self.condition_on_previous_text
        return self.bundle.conditions if given is None else given

    @property
    def clips(self) -> list[tuple[float, float]]:
        """The stretches to transcribe."""
        times = self.clip_timestamps or [0.0]
        return list(zip_longest(times[::2], times[1::2], fillvalue=inf))

    @property
    def gives_words(self) -> bool:
        return self.words or self.aligner == "ctc"

    def _read_hotwords(self, path: Path) -> None:
        """Add the file's words to `hotwords`, so that the options no longer depend on the file."""
        if not (text := read_text(path, self.encoding)).strip():
            raise TextError(f"{path} holds no hotwords")
        object.__setattr__(self, "hotwords", [*self.hotwords, text])
        object.__setattr__(self, "hotwords_file", ReadPath(path))
        super().__post_init__()

    def _conflicts(self) -> list[tuple[bool, str, str]]:
        """Whether something holds, what to call it, and the options that it rules out."""
        steering = "hotwords ban logit_bias repeat_penalty no_repeat_ngram_size ignore_eos"
        stacked = f"processors suppress_tokens max_initial_timestamp {steering}"
        greedy, single = self.temperatures == [0], max(self.beams, self.best_of) == 1
        return [
            (self.stack is not None, "a stack of your own", stacked),
            (True, f"the {self.preset} preset", " ".join(self.bundle.refuses)),
            (self.guards is False, "no guards", "compression_ratio_threshold no_speech_threshold"),
            (self.task == "translate", "translation, whose words are not spoken", "aligner"),
            (self.aligner != "ctc", "the attention aligner", "aligner_model"),
            (self.split_channels, "split_channels", "stop prefix"),
            (greedy, "greedy decoding and no retries", "top_k top_p seed best_of"),
            (self.temperature > 0 and self.beams > 1, "sampling: use best_of", "beam_size"),
            (self.beams == 1, "one beam", "patience"),
            (single, "one sequence: add beam_size or best_of", "length_penalty"),
            (not self.hotwords, "no hotwords", "hotword_boost"),
            (self.repeat_penalty == 1, "no repeat_penalty", "repeat_last_n"),
            (not self.initial_prompt, "no initial_prompt", "carry_initial_prompt"),
            (not self.max_context, "a max_context of 0", "initial_prompt prefix"),
        ]
