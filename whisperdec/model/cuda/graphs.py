"""A network whose work is replayed as CUDA graphs."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from whisperdec.model.backend import Backend, Weights
from whisperdec.model.config import HEAD_WIDTH, Config
from whisperdec.model.cuda.fixed_shapes import FixedShapeBackend
from whisperdec.model.network import Network
from whisperdec.model.pacing import WITH_GRAPHS
from whisperdec.model.replay import Replaying


class GraphRecorder:
    """Captures CUDA graphs. They share one memory pool, so must be replayed one at a time."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(
        self, call: Callable[[], Sequence[Tensor]]
    ) -> tuple[Callable[[], None], Sequence[Tensor]]:
        graph, current = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._device)
        with torch.cuda.device(self._device):
            # Libraries set up a stream on first use, which cannot be captured.
            self._stream.wait_stream(current)
            with torch.cuda.stream(self._stream):
                call()
            current.wait_stream(self._stream)
            # Other threads go on reading audio and detecting speech meanwhile.
            with torch.cuda.graph(
                graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"
            ):
                outputs = call()
        return graph.replay, outputs


def graphed_network(
    config: Config, weights: Weights, device: torch.device, dtype: torch.dtype
) -> Network:
    backend = _backend(device, dtype)
    return Network(config, weights, backend, lambda: Replaying(GraphRecorder(device)), WITH_GRAPHS)


def _backend(device: torch.device, dtype: torch.dtype) -> Backend:
    try:
        from whisperdec.model.cuda.backend import TritonBackend

        backend = TritonBackend(device, dtype)
        frame = torch.ones(1, 1, 2 * HEAD_WIDTH, device=device, dtype=dtype)
        backend.store_cross(backend.new_cross_cache(1, 1, 1), 0, frame)
    except Exception as error:  # Triton builds a launcher in C, and has no one error for that.
        warnings.warn(f"Triton cannot run, so attention will be slower: {error}", stacklevel=2)
        return FixedShapeBackend(device, dtype)
    return backend
