"""A stand-in for CUDA graphs that has their rules, on any device.

It records torch's operations and later repeats them on the very same tensors, without running the
Python around them. What a capture would refuse, it refuses.
"""

import copy

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from whisperdec.model.cuda.fixed_shapes import FixedShapeBackend
from whisperdec.model.network import Network
from whisperdec.model.pacing import WITH_GRAPHS
from whisperdec.model.replay import Replaying

# Each of these waits for the device, or copies from the host.
FORBIDDEN = {"item", "tolist", "numpy", "nonzero", "masked_select", "tensor", "as_tensor", "cpu"}
FORBIDDEN |= {"__bool__", "__int__", "__float__", "__index__", "_local_scalar_dense"}


class NoWaiting(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function.__name__ not in FORBIDDEN, f"{function.__name__} within a graph"
        if function == torch.Tensor.is_cpu.__get__:
            return False
        return function(*args, **kwargs or {})


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in FORBIDDEN, f"{operation} within a graph"
        outputs = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, tree_leaves(outputs)))
        return outputs

    def replay(self):
        for operation, args, kwargs, outputs in self.calls:
            for old, new in zip(outputs, tree_leaves(operation(*args, **kwargs)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def record(call):
    call()
    with NoWaiting(), Tape() as tape:
        outputs = call()
    return tape.replay, outputs


def replaying(
    model, backend=FixedShapeBackend, runner=lambda: Replaying(record), pacing=WITH_GRAPHS
):
    """A float32 model's twin, on the path that `cuda_graphs` takes."""
    twin = copy.copy(model)
    weights = {name: t for part in model._checkpoint.parts() for name, t in part.items()}
    ops = backend(model.device, torch.float32)
    twin.network = Network(model.config, weights, ops, runner, pacing)
    return twin
