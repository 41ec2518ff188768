"""The reference preset: openai-whisper's `transcribe()` with its defaults, token for token.

Each window starts where the last one's text ended, and is prompted with that text. The mel's floor
depends on the loudest moment of all, so the whole recording is held in memory.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.audio import mel
from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.decoding.passes import CacheAudio, Encode
from whisperdec.decoding.request import Job, Work
from whisperdec.model.network import EncoderInput
from whisperdec.pipeline.recording.plan import WindowResult
from whisperdec.pipeline.window.prompting import Attempt, Prompter
from whisperdec.records import Skipped
from whisperdec.tokenizer import SpecialTokens
from whisperdec.transcript import Transcript

MEL_FRAME_RATE = SAMPLE_RATE // mel.HOP
FULL_SCALE = 2**15


class Reference:
    sequential = True

    def __init__(self, prompter: Prompter) -> None:
        self.prompter, self.options = prompter, prompter.options

    def works(
        self, blocks: Iterator[Samples], latest: Callable[[], WindowResult]
    ) -> Iterator[Work[WindowResult]]:
        scaled = (np.rint(block * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1) for block in blocks)
        parts = (block.astype(np.int16) for block in scaled)
        samples = torch.from_numpy(np.concatenate([np.empty(0, np.int16), *parts]))
        recording = _Spectrogram(samples, self.prompter.traits.config.mel_bins)
        frames = len(recording.samples) // mel.HOP
        for clip in self.options.clips:
            start, end = (round(min(time * MEL_FRAME_RATE, frames)) for time in clip)
            while (seek := max(round(latest().until * MEL_FRAME_RATE), start)) < end:
                yield partial(
                    self._job, recording, seek, min(mel.WINDOW_FRAMES, end - seek), latest()
                )

    def conclude(self, transcript: Transcript) -> Transcript:
        return self.prompter.conclude(transcript)

    def _job(
        self, recording: "_Spectrogram", seek: int, size: int, before: WindowResult
    ) -> Job[WindowResult]:
        prompter = self.prompter
        if not (language := prompter.language or before.language):
            yield CacheAudio((yield Encode(recording.window(0, mel.WINDOW_FRAMES))))
            language = (yield from prompter.probabilities()).language
        yield CacheAudio((yield Encode(recording.window(seek, size))))
        prefix = prompter.context.prefix if before.history is None else []
        context = prompter.context.tokens(before.history, prefix)
        probabilities = yield from prompter.probabilities(context)
        attempt, silent = yield from self._decode(
            prompter.prompt(language, context), prefix, seek, probabilities.no_speech_prob
        )

        def clock(frame: int) -> float:
            return min((seek + frame) / MEL_FRAME_RATE, len(recording.samples) / SAMPLE_RATE)

        if silent:
            skipped = [Skipped(clock(0), clock(size), "no speech")]
            return WindowResult(clock(size), (), tuple(skipped), language, before.history)
        spans, advance = _split(attempt.result.tokens, size, prompter.special)
        template, segments, skipped, kept = (
            attempt.segment(language, seek, probabilities),
            [],
            [],
            [],
        )
        for span in spans:
            text = prompter.tokenizer.decode(span.tokens)
            if span.start == span.end or not text.strip():
                continue
            kept += span.tokens
            start, end, tokens = clock(span.start), clock(span.end), tuple(span.tokens)
            if start == end:
                skipped.append(Skipped(start, end, "past the end of the audio", text))
            else:
                segments.append(replace(template, start=start, end=end, text=text, tokens=tokens))
        history = prompter.context.after(before.history, kept, attempt.temperature)
        return WindowResult(clock(advance), tuple(segments), tuple(skipped), language, history)

    def _decode(
        self, prompt: Sequence[int], prefix: Sequence[int], seek: int, no_speech_prob: float
    ) -> Job[tuple[Attempt, bool]]:
        """The first good attempt or else the last, and whether the window counts as silent."""
        options = self.options
        doubtful = no_speech_prob > options.no_speech_threshold
        for temperature in options.temperatures:
            request = self.prompter.request(prompt, temperature, seek * mel.HOP, prefix)
            # With no speech detector, only the no-speech probability keeps hotwords out of silence.
            request = replace(request, speech_end=0.0 if doubtful else request.audio_end)
            attempt = self.prompter.attempt(request, (yield request))
            unlikely = attempt.result.avg_logprob < options.logprob_threshold
            too_regular = attempt.compression_ratio > options.compression_ratio_threshold
            if (unlikely and doubtful) or not (unlikely or too_regular or attempt.result.failed):
                break
        return attempt, unlikely and doubtful


class _Spectrogram:
    """The mel of a whole recording, computed a window at a time."""

    def __init__(self, samples: Tensor, bins: int) -> None:
        self.samples, self._bins = samples, bins
        starts = range(0, (len(samples) + mel.FFT_SIZE) // mel.HOP, mel.WINDOW_FRAMES)
        self._peak = torch.stack([self._power(start).max() for start in starts]).max()

    def window(self, start: int, size: int) -> EncoderInput:
        """`size` mel frames from `start`, padded with values of 0.0, which is not silence."""
        levels = mel.compress(self._power(start)[:, :size], self._peak)
        return EncoderInput(functional.pad(levels, (0, mel.WINDOW_FRAMES - size)))

    def _power(self, start: int) -> Tensor:
        reach = mel.FFT_SIZE // mel.HOP
        lead = min(start, reach)
        length = (lead + mel.WINDOW_FRAMES + reach) * mel.HOP
        samples = self.samples[(start - lead) * mel.HOP :][:length] / FULL_SCALE
        power = mel.mel_power(functional.pad(samples, (0, length - len(samples))), self._bins)
        return power[:, lead : lead + mel.WINDOW_FRAMES]


class _Span(NamedTuple):
    start: int
    end: int
    tokens: list[int]


def _split(tokens: list[int], size: int, special: SpecialTokens) -> tuple[list[_Span], int]:
    """A window's segments and how far to move on, in mel frames."""

    def frame(token: int) -> int:
        return round(special.seconds(token) * MEL_FRAME_RATE)

    stamps = [token >= special.first_timestamp for token in tokens]
    cuts = [index for index, pair in enumerate(pairwise(stamps), start=1) if all(pair)]
    if not cuts:
        last = max([special.first_timestamp, *tokens])
        return [_Span(0, frame(last) or size, tokens)], size
    finished = stamps[-2:] == [False, True]
    parts = [tokens[a:b] for a, b in pairwise([0, *cuts, *[len(tokens)] * finished])]
    spans = [_Span(max(frame(part[0]), 0), max(frame(part[-1]), 0), part) for part in parts]
    # Only a stack without the timestamp rules can end at zero, where the reference would spin.
    return spans, size if finished else spans[-1].end or size
