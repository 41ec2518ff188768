"""Choosing the back end for a device and precision, and putting a checkpoint on it."""

import torch

from whisperdec.errors import OptionError
from whisperdec.model.backend import TorchBackend
from whisperdec.model.checkpoint import Checkpoint
from whisperdec.model.network import Network


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise OptionError(f"cannot use device {name!r}: {cause}") from error


def choose_precision(name: str | None, device: torch.device) -> str:
    on_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in {"AVX2", "AVX512"}
    if name == "int8" and not on_x86:
        raise OptionError("int8 needs an x86 CPU with AVX2: choose another precision")
    return name or ("int8" if on_x86 else "float16" if device.type == "cuda" else "float32")


def build_network(checkpoint: Checkpoint, device: torch.device, precision: str) -> Network:
    if precision == "int8":
        # Numba is slow to import, and only this back end needs it.
        from whisperdec.model.int8.backend import Int8Backend
        from whisperdec.model.int8.conversion import int8_weights

        return Network(checkpoint.config, int8_weights(checkpoint), Int8Backend())
    weights = {name: tensor for part in checkpoint.parts() for name, tensor in part.items()}
    return Network(checkpoint.config, weights, TorchBackend(device, getattr(torch, precision)))
