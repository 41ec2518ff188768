"""Whisper's log-mel spectrogram."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.audio.source import SAMPLE_RATE

FFT_SIZE = 400
HOP = 160
WINDOW_FRAMES = 3000
DYNAMIC_RANGE = 8.0
"""Powers of ten kept below the loudest bin."""
SILENCE = 1e-10


def window_mel(samples: Tensor, bins: int) -> Tensor:
    """The [bins, 3000] input for up to 30 s of samples, padded as if with zero samples."""
    power = mel_power(functional.pad(samples, (0, FFT_SIZE)), bins)[:, :WINDOW_FRAMES]
    return compress(functional.pad(power, (0, WINDOW_FRAMES - power.shape[1])), power.max())


def excerpt(mel: Tensor, kept: Tensor) -> Tensor:
    """A window's mel with only the `kept` frames, and then silence."""
    silence = compress(mel.new_zeros(()), 10 ** (4 * mel.max() - 4))
    return torch.cat([mel[:, kept], silence.expand(len(mel), WINDOW_FRAMES - len(kept))], dim=1)


def mel_power(samples: Tensor, bins: int) -> Tensor:
    """The mel power spectrum, [bins, mel frames], with a frame every 10 ms."""
    window = torch.hann_window(FFT_SIZE, device=samples.device)
    spectrum = torch.stft(samples, FFT_SIZE, HOP, window=window, return_complex=True)[:, :-1]
    return mel_filters(bins).to(samples.device) @ (spectrum.real**2 + spectrum.imag**2)


def compress(power: Tensor, peak: Tensor) -> Tensor:
    floor = peak.log10() - DYNAMIC_RANGE
    return (power.clamp(min=SILENCE).log10().clamp(min=floor) + 4) / 4


@cache
def mel_filters(bins: int) -> Tensor:
    """Triangles of equal area on Slaney's scale: linear to 1 kHz (15 mel), logarithmic above."""
    step = math.log(6.4) / 27
    top = 15 + math.log(SAMPLE_RATE / 2 / 1000) / step
    mels = torch.linspace(0, top, bins + 2, dtype=torch.float64)[:, None]
    edges = torch.where(mels < 15, mels * 200 / 3, 1000 * torch.exp((mels - 15) * step))
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = torch.linspace(0, SAMPLE_RATE / 2, FFT_SIZE // 2 + 1, dtype=torch.float64)
    triangles = torch.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return (triangles.clamp(min=0) * 2 / (high - low)).float()
