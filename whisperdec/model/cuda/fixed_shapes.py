"""Plain torch with shapes that never depend on values, for graphs where Triton cannot run."""

from torch import Tensor
from torch.nn import functional

from whisperdec.model.backend import Slots, TorchBackend


class FixedShapeBackend(TorchBackend):
    def _reach(self, lengths: Tensor, cache: Tensor) -> int:
        return cache.shape[3]

    def _attend(self, queries: Tensor, cache: Tensor, mask: Tensor, rows: Slots) -> Tensor:
        keys, values = cache.index_select(1, rows.slots)
        return functional.scaled_dot_product_attention(queries, keys, values, mask)
