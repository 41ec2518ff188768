"""Building prompts and decoding requests from options, and attempts from their results."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.chinese import Orthography
from whisperdec.decoding.passes import NextLogits
from whisperdec.decoding.request import Decode, Job, Result, Width
from whisperdec.decoding.sampler import Sampling
from whisperdec.decoding.stack import build_stack, build_stop_rules
from whisperdec.decoding.state import Stack
from whisperdec.errors import OptionError
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.options import Options
from whisperdec.pipeline.window.context import Context
from whisperdec.pipeline.window.hallucination import Guards
from whisperdec.pipeline.window.probabilities import Probabilities
from whisperdec.pipeline.window.traits import Traits
from whisperdec.records import Segment
from whisperdec.tokenizer import Tokenizer, language_code
from whisperdec.transcript import Transcript

_ASK_FOR_TIMESTAMPS = {"stack", "max_initial_timestamp"}


@dataclass(frozen=True)
class Attempt:
    result: Result
    temperature: float
    compression_ratio: float

    def segment(self, language: str, seek: int, probabilities: Probabilities) -> Segment:
        """A template for the attempt's segments, with times and text left to fill in."""
        return Segment(
            start=0.0,
            end=0.0,
            text="",
            language=language,
            seek=seek,
            temperature=self.temperature,
            avg_logprob=self.result.avg_logprob,
            compression_ratio=self.compression_ratio,
            no_speech_prob=probabilities.no_speech_prob,
            stop_reason=str(self.result.stop_reason),
        )


class Prompter:
    def __init__(self, tokenizer: Tokenizer, options: Options, traits: Traits) -> None:
        if not options.bundle.follows_checkpoint:
            traits = traits.stock()
        self.tokenizer, self.special, self.traits = tokenizer, tokenizer.special, traits
        self.task = traits.task(options.task)
        self.given, self.options = options, replace(options, task=self.task)
        """The caller's options, and the same with the task settled."""
        self.timed = traits.timestamps or bool(options.given.keys() & _ASK_FOR_TIMESTAMPS)
        self.languages = self._candidates()
        self.guards = Guards(on=options.guards is not False)
        self.context = Context(tokenizer, options)
        self.orthography = Orthography.of(options, tokenizer)
        self.stack = self.stack_for(self.timed)
        self.stop_rules = build_stop_rules(options, tokenizer)

    @property
    def language(self) -> str | None:
        """The language, if the options or the checkpoint allow only one."""
        if not (self.options.languages or self.options.multilingual):
            return self.traits.generation.language or (None if self.special.multilingual else "en")
        return self.languages[0] if len(self.languages) == 1 else None

    def stack_for(self, timed: bool) -> Stack:
        symbols = self.traits.generation.suppress_tokens
        return build_stack(self.options, self.tokenizer, timed, symbols)

    def conclude(self, transcript: Transcript) -> Transcript:
        """The transcript with its language set and with notices, such as of a truncated prompt."""
        notices = *transcript.notices, *self.context.notices, *self.traits.notices(self.task)
        language = self.language or _main_language(transcript.segments)
        return replace(transcript, language=language, notices=notices)

    def probabilities(self, context: Sequence[int] = ()) -> Job[Probabilities]:
        """The language and no-speech probabilities of the audio in the job's slot."""
        logits: Tensor = yield NextLogits([*self._framed(context), self.special.sot])
        known = self.special.languages
        probs = dict(
            zip(
                known, logits[self.special.sot + 1 :][: len(known)].softmax(0).tolist(), strict=True
            )
        )
        return Probabilities(
            languages={code: probs[code] for code in self.languages},
            confidence=max(probs.values()) if self.special.multilingual else 1.0,
            no_speech_prob=float(logits.softmax(0)[self.special.no_speech]),
        )

    def prompt(self, language: str, context: Sequence[int] = (), timed: bool = True) -> list[int]:
        start = self.special.start_sequence(language, self.task)
        if not (timed and self.timed):
            start.append(self.special.no_timestamps)
        return [*self._framed(context), *start]

    def request(
        self, prompt: Sequence[int], temperature: float, offset: int = 0, forced: Sequence[int] = ()
    ) -> Decode:
        """A decoding request. The window's `offset`, in samples, gives it its own random stream."""
        options = self.options
        seed = options.seed, offset, round(temperature * 1000)
        timed = self.special.no_timestamps not in prompt
        count = options.best_of if temperature else options.beams
        return Decode(
            prompt,
            self.stack,
            limit=min(options.max_tokens, TEXT_POSITIONS + 1 - len(prompt)),
            sampling=Sampling(temperature, options.top_k, options.top_p, seed),
            width=Width(count, options.patience, options.length_penalty),
            stop_rules=self.stop_rules,
            forced=forced if timed else [t for t in forced if t < self.special.first_timestamp],
            offset=offset / SAMPLE_RATE,
        )

    def attempt(self, request: Decode, result: Result) -> Attempt:
        text = self.tokenizer.decode(result.tokens).strip().encode()
        return Attempt(result, request.sampling.temperature, len(text) / len(zlib.compress(text)))

    def _framed(self, context: Sequence[int]) -> list[int]:
        return [self.special.start_of_prev, *context] if context else []

    def _candidates(self) -> Sequence[str]:
        options, special = self.options, self.special
        codes = list(dict.fromkeys(map(language_code, options.languages)))
        if not special.multilingual:
            if set(codes) - {"en"} or options.multilingual:
                raise OptionError(
                    "this model knows only English: use one without .en, such as small"
                )
            return ["en"]
        for code in codes:
            special.language_token(code)
        if options.multilingual and len(codes) == 1:
            raise OptionError("multilingual needs several languages, such as en,de, or none")
        return codes or special.languages


def without_all_caps(text: str) -> str:
    """`text` in lower case if it is all capitals, which the decoder seldom writes and scores badly.

    The length never changes.
    """
    return text.lower() if text.isupper() and len(text.lower()) == len(text) else text


def _main_language(segments: Iterable[Segment]) -> str | None:
    """The language that is spoken for longest."""
    milliseconds = Counter[str | None]()
    for segment in segments:
        milliseconds[segment.language] += round(1000 * (segment.end - segment.start))
    return max(milliseconds, key=milliseconds.__getitem__, default=None)
