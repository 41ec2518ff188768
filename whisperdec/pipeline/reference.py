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
from whisperdec.audio.source import SAMPLE_RATE, Audio
from whisperdec.decoding.loop import Job
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.prompting import MAX_CONTEXT, Attempt, Prompter
from whisperdec.pipeline.schedule import Piece, Work
from whisperdec.tokenizer import SpecialTokens
from whisperdec.transcript import Skipped

FRAME_RATE = SAMPLE_RATE // mel.HOP
FULL_SCALE = 2**15
CONTEXT_TEMPERATURE = 0.5
"""Text sampled any hotter is not passed on as context."""


class Reference:
    def __init__(self, prompter: Prompter) -> None:
        self.prompter, self.options = prompter, prompter.options

    def __call__(self, audio: Audio) -> Iterator[Work]:
        scaled = (np.rint(block * FULL_SCALE) for block in audio.blocks())
        blocks = [block.clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16) for block in scaled]
        if blocks:
            yield partial(self._job, torch.from_numpy(np.concatenate(blocks)))

    def _job(self, samples: Tensor, emit: Callable[[Piece], None], slot: Slot) -> Job[None]:
        prompter, network = self.prompter, slot.network
        spectrogram = _Spectrogram(samples, network.config.mel_bins)
        frames, duration = len(samples) // mel.HOP, len(samples) / SAMPLE_RATE
        if (language := prompter.language) is None:
            slot.listen(network.encode(spectrogram.window(0, mel.WINDOW_FRAMES)))
            language = prompter.impression(slot).language

        seek, context = 0, prompter.initial_prompt
        while seek < frames:
            size = min(mel.WINDOW_FRAMES, frames - seek)
            slot.listen(network.encode(spectrogram.window(seek, size)))
            impression = prompter.impression(slot, context)
            attempt, silent = yield from self._decode(
                language, context, seek, impression.no_speech_prob
            )
            tokens = attempt.result.tokens
            spans, advance = ([], size) if silent else _split(tokens, size, prompter.special)

            segments, skipped = [], []
            if silent:
                skipped.append(Skipped(seek / FRAME_RATE, (seek + size) / FRAME_RATE, "no speech"))
            for span in spans:
                text = prompter.tokenizer.decode(span.tokens)
                if span.start == span.end or not text.strip():
                    continue
                context = [*context, *span.tokens][-MAX_CONTEXT:]
                start, end = (min((seek + at) / FRAME_RATE, duration) for at in span[:2])
                if start == end:
                    skipped.append(Skipped(start, end, "past the end of the audio", text))
                    continue
                segment = attempt.segment(language, seek, impression)
                segments.append(
                    replace(segment, start=start, end=end, text=text, tokens=tuple(span.tokens))
                )
            if attempt.temperature > CONTEXT_TEMPERATURE and not silent:
                context = []
            seek += advance
            emit(Piece(min(seek / FRAME_RATE, duration), tuple(segments), tuple(skipped)))
        emit(Piece(duration))

    def _decode(
        self, language: str, context: Sequence[int], seek: int, no_speech_prob: float
    ) -> Job[tuple[Attempt, bool]]:
        """The first good attempt or else the last, and whether the window counts as silent."""
        options = self.options
        for temperature in options.temperatures:
            request = self.prompter.request(language, context, temperature, seek)
            attempt = self.prompter.attempt(request, (yield request))
            unlikely = attempt.result.avg_logprob < options.logprob_threshold
            silent = unlikely and no_speech_prob > options.no_speech_threshold
            if silent or not (
                unlikely or attempt.compression_ratio > options.compression_ratio_threshold
            ):
                break
        return attempt, silent


class _Spectrogram:
    """The mel of a whole recording, computed a window at a time."""

    def __init__(self, samples: Tensor, bins: int) -> None:
        self.samples, self.bins = samples, bins
        starts = range(0, (len(samples) + mel.FFT_SIZE) // mel.HOP, mel.WINDOW_FRAMES)
        self.peak = torch.stack([self._power(start).max() for start in starts]).max()

    def window(self, start: int, size: int) -> Tensor:
        """Padded with mel values of 0.0, which is not silence."""
        levels = mel.compress(self._power(start)[:, :size], self.peak)
        return functional.pad(levels, (0, mel.WINDOW_FRAMES - size))

    def _power(self, start: int) -> Tensor:
        reach = mel.FFT_SIZE // mel.HOP
        lead = min(start, reach)
        length = (lead + mel.WINDOW_FRAMES + reach) * mel.HOP
        samples = self.samples[(start - lead) * mel.HOP :][:length] / FULL_SCALE
        power = mel.mel_power(functional.pad(samples, (0, length - len(samples))), self.bins)
        return power[:, lead : lead + mel.WINDOW_FRAMES]


class _Span(NamedTuple):
    start: int
    end: int
    tokens: list[int]


def _split(tokens: list[int], size: int, special: SpecialTokens) -> tuple[list[_Span], int]:
    """A window's segments and how far to move on, in mel frames."""

    def frame(token: int) -> int:
        return round(special.seconds(token) * FRAME_RATE)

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
