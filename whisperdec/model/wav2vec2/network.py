"""wav2vec2, written against the same fused operations as Whisper."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model.backend import TorchBackend
from whisperdec.model.config import NORM_EPSILON
from whisperdec.model.loading import on_int8, plain_weights
from whisperdec.model.wav2vec2.checkpoint import FRAME_SAMPLES, Checkpoint

FRAMES_AT_ONCE = 48
"""Few enough frames to stay in the CPU's cache, at 100 values a sample after one convolution."""
VARIANCE_FLOOR = 1e-7


class Wav2Vec2:
    def __init__(self, name: str | Path, device: torch.device, int8: bool) -> None:
        """Load a checkpoint. It runs in `int8` if its shape suits the kernels, else in float32."""
        self.checkpoint = checkpoint = Checkpoint.open(name)
        self._config = config = checkpoint.config
        if int8 and config.suits_int8:
            weights, self._ops = on_int8(checkpoint)
        else:
            weights = plain_weights(checkpoint)
            self._ops = TorchBackend(device, torch.float32, config.head_width)
        self._weights = {name: tensor.to(device) for name, tensor in weights.items()}
        parts = (name.rpartition(".") for name in weights)
        products = [name for name, _, part in parts if part in ("weight", "codes")]
        self._layers = {name: self._ops.layer(self._weights, name) for name in products}

    @torch.inference_mode()
    def __call__(self, audio: Tensor) -> Tensor:
        """Log-probabilities [frames, letters], on the CPU and on Whisper's grid of frames."""
        ops, layers, audio = self._ops, self._layers, audio.to(self._ops.device)
        if self.checkpoint.normalizes:
            audio = functional.layer_norm(audio, audio.shape, eps=VARIANCE_FLOOR)
        audio = functional.pad(audio, (0, self._config.overhang + -len(audio) % FRAME_SAMPLES))
        x = ops.linear(self._convolve(audio), layers["projection"])
        x = self._after("positions", x + self._positions(x))
        for at in (f"block.{index}" for index in range(self._config.num_hidden_layers)):
            mixed = ops.attend_self(ops.linear(x, layers[f"{at}.qkv"]), None)
            x = self._after(f"{at}.out", ops.linear(mixed, layers[f"{at}.out"], residual=x))
            x = self._after(f"{at}.down", ops.mlp(x, layers[f"{at}.up"], layers[f"{at}.down"]))
        logits = ops.linear(x, layers["letters"])[0, :, : self._config.vocab_size]
        return logits.log_softmax(dim=1).cpu()

    def _convolve(self, audio: Tensor) -> Tensor:
        first, overhang = self._first_filter(audio), self._config.overhang
        step = FRAMES_AT_ONCE * FRAME_SAMPLES
        parts = (audio[at : at + step + overhang] for at in range(0, len(audio) - overhang, step))
        return torch.cat([self._convolve_part(part[:, None], first) for part in parts])[None]

    def _convolve_part(self, x: Tensor, first: tuple[Tensor, Tensor]) -> Tensor:
        config, ops = self._config, self._ops
        for index, size in enumerate(zip(config.conv_kernel, config.conv_stride, strict=True)):
            name, x = f"convolution.{index}", _patches(x, *size)
            x = ops.linear(x, self._layers[name]) if index else functional.linear(x, *first)
            x = functional.gelu(self._after(name, x) if config.feat_extract_norm == "layer" else x)
        return x

    def _first_filter(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """The first convolution's weight and bias, with any norm over time folded in.

        That works because the outputs' moments follow from the samples'.
        """
        config, at = self._config, "convolution.0"
        weight, bias = self._weights[f"{at}.filter"], self._weights[f"{at}.bias"]
        if config.feat_extract_norm == "layer":
            return weight, bias
        patches = _patches(audio[:, None], config.conv_kernel[0], config.conv_stride[0])
        variance = torch.linalg.vecdot(weight @ patches.T.cov(correction=0), weight).clamp(min=0)
        gain, shift = self._weights[f"{at}.after.gain"], self._weights[f"{at}.after.shift"]
        weight = weight * (gain / (variance + NORM_EPSILON).sqrt())[:, None]
        return weight, shift - weight @ patches.mean(dim=0)

    def _positions(self, x: Tensor) -> Tensor:
        weight, bias = self._weights["positions.filter"], self._weights["positions.bias"]
        groups = self._config.num_conv_pos_embedding_groups
        wide = functional.conv1d(x.mT, weight, bias, padding=weight.shape[2] // 2, groups=groups)
        return functional.gelu(wide[..., : x.shape[1]]).mT

    def _after(self, name: str, x: Tensor) -> Tensor:
        """Apply the norm that follows a layer, if one does."""
        if (gain := self._weights.get(f"{name}.after.gain")) is None:
            return x
        shift = self._weights[f"{name}.after.shift"]
        return functional.layer_norm(x, gain.shape, gain, shift, NORM_EPSILON)


def _patches(x: Tensor, kernel: int, stride: int) -> Tensor:
    """What a convolution sees of `x` [frames, width] at each step, laid end to end."""
    return x.flatten().unfold(0, kernel * x.shape[1], stride * x.shape[1])
