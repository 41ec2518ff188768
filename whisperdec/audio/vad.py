"""Speech detection with the weights of Silero VAD (MIT licence, Silero Team).

Its own code takes one frame at a time and, once imported, holds torch to one thread. Only the LSTM
needs frames in order, so here all else runs on a whole block at once.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

Floats = NDArray[np.float32]

CPU = torch.device("cpu")
VAD_FRAME = 512
"""Samples for each probability: 32 ms."""
CONTEXT = 64
STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}


class Vad:
    """A voice activity detector for one recording, which keeps its state between calls."""

    def __init__(self, device: torch.device = CPU) -> None:
        self._device = device
        self._context = torch.zeros(CONTEXT)
        self._state = [torch.zeros(1, 1, 128), torch.zeros(1, 1, 128)]

    @torch.inference_mode()
    def __call__(self, samples: Floats) -> Floats:
        """The probability of speech in each of the next frames. A partial one is zero-padded."""
        weights = _weights(self._device)
        padded = functional.pad(torch.from_numpy(samples), (0, -len(samples) % VAD_FRAME))
        stream = torch.cat([self._context, padded])
        self._context = stream[-CONTEXT:]

        frames = stream.to(self._device).unfold(0, CONTEXT + VAD_FRAME, VAD_FRAME)
        frames = functional.pad(frames, (0, CONTEXT), "reflect")
        # The stored filters are a Fourier basis, of which the first is the bare taper.
        spectra = torch.fft.rfft(frames.unfold(1, 256, 128) * weights["stft_conv.weight"][0, 0])
        x = (spectra.real**2 + spectra.imag**2).sqrt_()
        for name, stride in STRIDES.items():
            triples = functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
            x = functional.linear(
                triples, weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"]
            ).relu()

        # One small step after another is work for a CPU.
        x, weights = x.cpu(), _weights(CPU)
        lstm = [
            weights[f"lstm_cell.{part}"]
            for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        ]
        x, *self._state = torch.lstm(x, self._state, lstm, True, 1, 0.0, False, False, False)
        logits = (
            x[:, 0].relu() @ weights["final_conv.weight"].flatten() + weights["final_conv.bias"]
        )
        return logits.sigmoid().numpy()


@cache
def _weights(device: torch.device) -> dict[str, Tensor]:
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    return {name: tensor.to(device) for name, tensor in load_file(str(path)).items()}
