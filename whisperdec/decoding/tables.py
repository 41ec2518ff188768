"""Look-up tables for a processor that is otherwise a plain, comparable value."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor


class Tables(ABC):
    @abstractmethod
    def build(self) -> list[Tensor]:
        """The tables, on the CPU."""

    def on(self, device: torch.device) -> list[Tensor]:
        """Built on first use and then kept, since a graph holds their addresses."""
        if device not in self._built:
            self._built[device] = [table.to(device) for table in self.build()]
        return self._built[device]

    @cached_property
    def _built(self) -> dict[torch.device, list[Tensor]]:
        return {}
