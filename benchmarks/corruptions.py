"""The command that reads seeded corruptions of some recordings under caps. It needs Linux."""

import multiprocessing
import os
import resource
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from itertools import cycle
from pathlib import Path
from random import Random
from typing import IO, Annotated, NamedTuple

import numpy as np
import typer
from typer import Argument, Option

import whisperdec
from benchmarks.manifest import SAMPLES, read_manifest
from whisperdec.audio.source import SAMPLE_RATE, Audio
from whisperdec.errors import AudioError

HEADER_BYTES = 128
HUGE_SIZES = [b"\xff" * 4, b"\x7f\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x00\xff\xff\x00"]

MAX_SECONDS = 60
# Beyond what the process holds before its first recording.
MAX_MEMORY = 2**30
# A damaged header can state any rate that is within the limits, and so slow the sound down.
MAX_STRETCH = 20
# Seconds that a recording may lose and still count as whole.
LENGTH_TOLERANCE = 0.5


def flip_bytes(data: bytearray, rng: Random, within: int | None = None) -> None:
    for _ in range(rng.randint(1, 32 if within is None else 4)):
        data[rng.randrange(len(data[:within]))] ^= rng.randint(1, 255)


def damage_header(data: bytearray, rng: Random) -> None:
    flip_bytes(data, rng, within=HEADER_BYTES)


def truncate(data: bytearray, rng: Random) -> None:
    del data[rng.randrange(len(data)) :]


def splice_range(data: bytearray, rng: Random) -> None:
    data[_range(data, rng)] = data[_range(data, rng)]


def zero_range(data: bytearray, rng: Random) -> None:
    part = _range(data, rng)
    data[part] = bytes(len(data[part]))


def repeat_range(data: bytearray, rng: Random) -> None:
    data[_range(data, rng)] *= rng.randint(2, 8)


def inflate_size(data: bytearray, rng: Random) -> None:
    """Sizes are mostly in the header, or in an index at the end, and have high bytes of zero."""
    places = range(len(data) - 4)
    ends = [*places[: 8 * HEADER_BYTES], *places[-8 * HEADER_BYTES :]]
    fields = [i for i in ends if any(data[i : i + 4]) and data[i : i + 4].count(0) >= 2]
    start = rng.choice(fields or ends)
    data[start : start + 4] = rng.choice(HUGE_SIZES)


def _range(data: bytearray, rng: Random) -> slice:
    """From one byte to a quarter of the file, with every order of magnitude as likely."""
    start = rng.randrange(len(data))
    return slice(start, start + round((len(data) / 4) ** rng.random()))


CORRUPTIONS: list[Callable[[bytearray, Random], None]] = [
    flip_bytes,
    damage_header,
    truncate,
    splice_range,
    zero_range,
    repeat_range,
    inflate_size,
]


class Case(NamedTuple):
    label: str
    data: bytes
    duration: float
    """Seconds in the undamaged recording."""


class Outcome(StrEnum):
    WHOLE = "read at full length, without a notice"
    NOTICE = "read, with a notice"
    SHORTER = "read shorter, without a notice"
    REFUSED = "refused with an AudioError"
    FAULT = "faults"


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""


def corrupt(path: Path, duration: float, seed: int) -> Case:
    rng, data = Random(seed), bytearray(path.read_bytes())
    corruption = rng.choice(CORRUPTIONS)
    corruption(data, rng)
    return Case(f"{seed}-{corruption.__name__}-{path.name}", bytes(data), duration)


def judge_all(cases: Iterable[Case], model: str | None = None) -> Iterator[tuple[Case, Verdict]]:
    """Judges in another process, which is replaced when a case takes it down."""
    remaining = iter(cases)
    while True:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(_prepare, model).result()
            for case in remaining:
                start = time.monotonic()
                try:
                    yield case, process.submit(_judge, case, model).result()
                except BrokenProcessPool:
                    hung = time.monotonic() - start >= MAX_SECONDS
                    yield case, Verdict(Outcome.FAULT, "hung" if hung else "crashed")
                    break
            else:
                return


@cache
def _load(model: str) -> "whisperdec.Model":
    return whisperdec.load(model)


def _prepare(model: str | None) -> None:
    if model:
        _load(model).transcribe(SAMPLES / "train.wav")
    pages = int(Path("/proc/self/statm").read_text().split()[5])  # Data and stack.
    cap = pages * resource.getpagesize() + MAX_MEMORY
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def _judge(case: Case, model: str | None) -> Verdict:
    signal.alarm(MAX_SECONDS)  # Unhandled, it ends the process even in the middle of C code.
    with _captured_stderr() as stderr:
        try:
            verdict = _read(case, model)
        except AudioError as error:
            clear = str(error).isprintable()
            verdict = Verdict(Outcome.REFUSED if clear else Outcome.FAULT, str(error))
        except Exception as error:
            verdict = Verdict(Outcome.FAULT, repr(error))
        stderr.seek(0)
        noise = stderr.read(200)
    signal.alarm(0)
    return Verdict(Outcome.FAULT, f"printed {noise!r}") if noise else verdict


def _read(case: Case, model: str | None) -> Verdict:
    seconds = 0.0
    with Audio(case.data) as audio:
        for block in audio.blocks():
            if not np.isfinite(block).all():
                return Verdict(Outcome.FAULT, "gave NaN or infinity")
            seconds += len(block) / SAMPLE_RATE
    if seconds > MAX_STRETCH * case.duration:
        return Verdict(Outcome.FAULT, f"lasted {seconds:.0f} s")
    if model:
        _load(model).transcribe(case.data)
    if audio.notices:
        return Verdict(Outcome.NOTICE, "; ".join(audio.notices))
    shorter = seconds < case.duration - LENGTH_TOLERANCE
    return Verdict(Outcome.SHORTER if shorter else Outcome.WHOLE, f"{seconds:.1f} s")


@contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    """By descriptor, because the decoders print from C."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(original, 2)
            os.close(original)


def main(
    folder: Annotated[Path, Argument(help="A folder that holds a manifest.jsonl.")],
    count: Annotated[int, Option(min=1, help="Corruptions to make.")] = 1000,
    seed: Annotated[int, Option(help="The first one's seed; the rest count up.")] = 0,
    model: Annotated[str | None, Option(help="Also transcribe each with this model.")] = None,
    verbose: Annotated[bool, Option(help="Print every case, not only the faults.")] = False,
    save: Annotated[Path | None, Option(help="A folder for the files that cause faults.")] = None,
) -> None:
    """Print how the corruptions fare, and exit with 1 if any causes a fault."""
    try:
        recordings = read_manifest(folder)
    except OSError as error:
        raise typer.BadParameter(str(error)) from error
    seeded = zip(cycle(recordings), range(seed, seed + count))
    cases = (corrupt(recording.path, recording.duration, seed) for recording, seed in seeded)
    tally: Counter[Outcome] = Counter()
    for case, (outcome, detail) in judge_all(cases, model):
        tally[outcome] += 1
        if verbose or outcome is Outcome.FAULT:
            print(f"{case.label}: {outcome.name.lower()}: {detail}", flush=True)
        if save and outcome is Outcome.FAULT:
            save.mkdir(parents=True, exist_ok=True)
            (save / case.label).write_bytes(case.data)
    for outcome in Outcome:
        print(f"{tally[outcome]:6} {outcome}")
    raise typer.Exit(1 if tally[Outcome.FAULT] else 0)


if __name__ == "__main__":
    typer.run(main)
