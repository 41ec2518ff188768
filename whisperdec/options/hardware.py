"""The options of a loaded model."""

from dataclasses import dataclass
from typing import Literal

from whisperdec.options.declaring import Checked, option


@dataclass(frozen=True)
class Hardware(Checked):
    """Where and how a model runs."""

    device: str | None = option(None, "cpu, cuda, cuda:1 or mps. Default: cuda if present.")
    precision: Literal["int8", "float32", "float16", "bfloat16"] | None = option(
        None, "Default: int8 on x86 CPUs, float16 on CUDA, float32 elsewhere."
    )
    threads: int | None = option(None, "CPU threads. Default: one a core.", range=(1, 1024))
    cuda_graphs: bool = option(False, "Use CUDA graphs and Triton kernels. Not yet run on a GPU.")
