"""One transcription alone, two at once, and one beside a busy loop, through each interface."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer
from typer import Option

from benchmarks import report
from benchmarks.manifest import SAMPLES
from benchmarks.server_process import serving

Transcribe = Callable[[Path], object]
WARM_UP = SAMPLES / "train.wav"


@dataclass(frozen=True)
class Setup:
    model: str
    precision: str | None

    @property
    def flags(self) -> list[str]:
        return ["--precision", self.precision] if self.precision else []


@contextmanager
def command(setup: Setup) -> Iterator[Transcribe]:
    """Starting up counts here, and nowhere else."""
    call = [sys.executable, "-m", "whisperdec", "transcribe", "-m", setup.model, *setup.flags]
    yield lambda audio: subprocess.run([*call, audio], capture_output=True, check=True)


@contextmanager
def server(setup: Setup) -> Iterator[Transcribe]:
    with serving(setup.model, *setup.flags) as started:
        yield lambda audio: started.transcribe(audio.read_bytes()).json["text"]


@contextmanager
def program(setup: Setup) -> Iterator[Transcribe]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda audio: process.submit(_transcribe, setup, audio).result()


INTERFACES = {interface.__name__: interface for interface in (command, server, program)}


def _transcribe(setup: Setup, audio: Path) -> None:
    _load_after_torch(setup).transcribe(audio)


@cache
def _load_after_torch(setup: Setup) -> Any:
    import torch

    torch.ones(512, 512).square()  # OpenMP has now read its settings, and started its threads.
    import whisperdec

    precision: Any = setup.precision
    return whisperdec.load(setup.model, device="cpu", precision=precision)


def _seconds(audio: Path, *together: Transcribe) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(len(together)) as threads:
        list(threads.map(lambda transcribe: transcribe(audio), together))
    return time.perf_counter() - start


def _beside_a_busy_loop(measure: Callable[[], float]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return measure()
        finally:
            busy.kill()


def sharing(
    audio: Path,
    model: str = "base",
    precision: str | None = None,
    interfaces: Annotated[str, Option(help="Any of these.")] = ",".join(INTERFACES),
    rounds: Annotated[int, Option(min=1, help="The median of so many is given.")] = 3,
) -> None:
    """Print the seconds that AUDIO takes alone, and how many times as long it takes in company."""
    rows: list[report.Row] = []
    for name in interfaces.split(","):
        with ExitStack() as running:
            pair = [running.enter_context(INTERFACES[name](Setup(model, precision))) for _ in "12"]
            _seconds(WARM_UP, *pair)
            one, two = partial(_seconds, audio, pair[0]), partial(_seconds, audio, *pair)
            times = [(one(), two(), _beside_a_busy_loop(one)) for _ in range(rounds)]
        alone, both, beside = map(median, zip(*times, strict=True))
        ratios = {"Two at once": both / alone, "Beside a busy loop": beside / alone}
        figures = {"Alone, s": alone, **ratios}
        rows.append({"Interface": name, **{key: f"{value:.2f}" for key, value in figures.items()}})
    print(report.table(rows))


if __name__ == "__main__":
    typer.run(sharing)
