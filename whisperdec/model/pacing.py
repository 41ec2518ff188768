"""How work is best handed to a back end. None of these settings changes a result."""

from dataclasses import dataclass, replace
from enum import IntEnum


class Stage(IntEnum):
    """The kinds of pass through the network, in the order in which a window needs them."""

    ENCODE = 0
    PREFILL = 1
    ALIGN = 2


@dataclass(frozen=True)
class Pacing:
    """Batch sizes and read-ahead. The defaults suit a CPU, which one window keeps busy."""

    batch_sizes: tuple[int, int, int] = (1, 16, 1)
    """For each `Stage`, how many windows are worth running together."""
    burst: int = 1
    """Decoding steps to take before their tokens are read back."""
    readers: int = 0
    """Recordings to read ahead at once, each on a thread. With none, the caller reads."""
    front_end_on_device: bool = False
    """Whether the mel and speech detection run where the network does."""


ON_CPU = Pacing()
ON_CUDA = Pacing(batch_sizes=(24, 64, 24))
WITH_GRAPHS = replace(ON_CUDA, burst=8, readers=8, front_end_on_device=True)
