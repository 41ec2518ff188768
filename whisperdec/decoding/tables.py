"""A base class that gives a frozen, comparable processor its look-up tensors on each device."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor


class Tables(ABC):
    @abstractmethod
    def build(self) -> list[Tensor]:
        """Build the tables, on the CPU."""

    def on(self, device: torch.device) -> list[Tensor]:
        """The tables on `device`. They are kept once built, since a graph holds their addresses."""
        if device not in self._built:
            self._built[device] = [table.to(device) for table in self.build()]
        return self._built[device]

    @cached_property
    def _built(self) -> dict[torch.device, list[Tensor]]:
        return {}
