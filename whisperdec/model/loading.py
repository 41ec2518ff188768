"""Choosing the back end for a device and precision, and putting a checkpoint on it."""

import torch

from whisperdec.errors import OptionError
from whisperdec.model.backend import Backend, TorchBackend, Weights
from whisperdec.model.checkpoints.checkpoint import Checkpoint, Readable
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.model.cuda.graphs import graphed_network
from whisperdec.model.network import CROSS_POSITIONS, Network
from whisperdec.model.pacing import ON_CPU, ON_CUDA

USUAL_BATCH_SIZE, LARGEST_CUDA_BATCH = 16, 64
CACHE_SHARE = 0.5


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


def build_network(
    checkpoint: Checkpoint, device: torch.device, precision: str, cuda_graphs: bool = False
) -> Network:
    if cuda_graphs and device.type != "cuda":
        raise OptionError(f"cuda_graphs needs a CUDA device, not {device}")
    if precision == "int8":
        return Network(checkpoint.config, *on_int8(checkpoint))
    weights, dtype = plain_weights(checkpoint), getattr(torch, precision)
    if cuda_graphs:
        return graphed_network(checkpoint.config, weights, device, dtype)
    pacing = ON_CUDA if device.type == "cuda" else ON_CPU
    return Network(checkpoint.config, weights, TorchBackend(device, dtype), pacing=pacing)


def plain_weights(checkpoint: Readable) -> Weights:
    return {name: tensor for part in checkpoint.parts() for name, tensor in part.items()}


def on_int8(checkpoint: Readable) -> tuple[Weights, Backend]:
    # Numba is slow to import, and only this back end needs it.
    from whisperdec.model.int8.backend import Int8Backend
    from whisperdec.model.int8.conversion import int8_weights

    return int8_weights(checkpoint), Int8Backend()


def batch_size_for(network: Network, lanes: int) -> int:
    """The default number of slots: on CUDA, as many as fit in a share of the free memory."""
    if network.device.type != "cuda":
        return USUAL_BATCH_SIZE
    config, (free, _) = network.config, torch.cuda.mem_get_info(network.device)
    position = 2 * config.decoder_layers * config.width * network.backend.dtype.itemsize
    slots = int(CACHE_SHARE * free) // (position * (CROSS_POSITIONS + lanes * TEXT_POSITIONS))
    return min(max(slots, 1), LARGEST_CUDA_BATCH)
