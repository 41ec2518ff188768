"""The model without the pipeline: one window in, one sequence out, with no retries or guards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from whisperdec.audio.mel import HOP, WINDOW_FRAMES, window_mel
from whisperdec.audio.source import Audio
from whisperdec.audio.vad import Vad
from whisperdec.audio.windows import Window
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.passes import CacheAudio
from whisperdec.decoding.request import Job, Result
from whisperdec.decoding.stack import checked_ids
from whisperdec.errors import AudioError, OptionError
from whisperdec.model.config import TEXT_POSITIONS, Config
from whisperdec.model.network import EncoderInput, Features
from whisperdec.options import Options
from whisperdec.pipeline.window.encoder_cache import NO_CACHE
from whisperdec.pipeline.window.prompting import Prompter

Prompt = str | Sequence[int]

UNUSED = (
    *("words", "multilingual", "aligner", "audio_track", "split_channels", "clip_timestamps"),
    *("prefix", "condition_on_previous_text", "carry_initial_prompt", "stop", "trace"),
    *("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold"),
    *("temperature_increment_on_fallback", "guards"),
)
"""Options about recordings and retries, which one sequence cannot honour."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """The encoder's output for up to 30 s of audio."""

    features: Features
    config: Config
    duration: float
    speech_end: float


class Tokens(list[int]):
    """Generated ids, without the prompt and end-of-text."""

    logprobs: list[float]
    stop_reason: str | None


class GeneratedText(str):
    """Generated text, without the prompt."""

    logprobs: list[float]
    stop_reason: str | None


Output = Tokens | GeneratedText


def check(options: Options) -> None:
    options.refuse("generate, which decodes one sequence", *UNUSED)
    if not options.temperature:
        options.refuse("generate at temperature 0", "top_k", "top_p", "seed", "best_of")


def encode(audio: Audio, loop: Loop) -> Encoded:
    samples = np.empty(0, np.float32)
    for block in audio.blocks():
        if len(samples := np.concatenate([samples, block])) > WINDOW_FRAMES * HOP:
            raise AudioError(f"{audio.name} is over 30 s, which is all that the encoder takes")
    if not len(samples):
        raise AudioError(f"{audio.name} holds no audio to encode")
    window = Window(0, samples, Vad()(samples))
    config = loop.network.config
    mel = window_mel(torch.from_numpy(samples), config.mel_bins)
    (features,) = loop.results([partial(NO_CACHE.get, None, EncoderInput(mel))])
    return Encoded(features, config, window.duration, window.speech_end)


def generation(prompter: Prompter, prompt: Prompt, encoded: Encoded) -> Job[Output]:
    if not isinstance(encoded, Encoded) or encoded.config != prompter.traits.config:
        raise OptionError("generate takes what the same model's encode gave")
    yield CacheAudio(encoded.features)
    opening, forced = yield from _split(prompter, prompt)
    timed = prompter.special.no_timestamps not in opening
    if not timed:
        prompter.options.refuse("a prompt without timestamps", "max_initial_timestamp")
    request = replace(
        prompter.request(opening, prompter.options.temperature, forced=forced),
        stack=prompter.stack_for(timed),
        limit=min(len(forced) + prompter.options.max_tokens, TEXT_POSITIONS - len(opening)),
        audio_end=encoded.duration,
        speech_end=encoded.speech_end,
    )
    if request.limit <= len(forced):
        raise OptionError(f"the prompt must be shorter than {TEXT_POSITIONS} tokens")
    result: Result = yield request
    tokens, decode = result.tokens[len(forced) :], prompter.tokenizer.decode
    output = GeneratedText(decode(tokens)) if isinstance(prompt, str) else Tokens(tokens)
    output.logprobs, output.stop_reason = result.logprobs[len(forced) :], result.stop_reason
    return output


def _split(prompter: Prompter, prompt: Prompt) -> Job[tuple[list[int], list[int]]]:
    """The control tokens, and the transcript so far, which processors see as sampled."""
    special, options = prompter.special, prompter.given
    if isinstance(prompt, str):
        language = prompter.language or (yield from prompter.probabilities()).language
        opening = prompter.prompt(language, prompter.context.tokens(None), timed=False)
        return opening, prompter.tokenizer.encode(prompt.strip(), leading_space=True)
    options.refuse(
        "a prompt of tokens, which has its own", "language", "task", "initial_prompt", "max_context"
    )
    tokens = checked_ids("the prompt", prompt, prompter.tokenizer)
    if special.sot not in tokens:
        raise OptionError("a prompt of tokens needs tokenizer.special.start_sequence(...) in it")
    controls = (
        n for n, token in enumerate(tokens, 1) if special.sot <= token <= special.no_timestamps
    )
    cut = max(controls)
    return tokens[:cut], tokens[cut:]
