"""Overnight runs of the real command: python -m benchmarks.archive SCENARIO FOLDER

FOLDER holds a manifest, whose clips the inputs are made from. Times leave out start-up.
"""

import os
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from huggingface_hub import constants

from benchmarks.archive_inputs import read_clips, write_long, write_short
from benchmarks.archive_process import watch

app = typer.Typer(help=__doc__, add_completion=False)
Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False)]


@app.command()
def long(folder: Folder, model: str = "base", hours: tuple[float, float] = (1, 10)) -> None:
    """Memory, speed and cue times on a long recording and a much longer one."""
    clips = read_clips(folder)
    with _scratch(folder, model) as scratch:
        for length in hours:
            onsets = write_long(scratch / "long.flac", clips, length * 3600)
            run = watch([scratch / "long.flac", "-m", model, "-o", scratch])
            starts = _cue_starts(scratch / "long.srt")
            print(
                f"{length:g} h: peak {run.peak_megabytes:.0f} MB, {run.seconds:.1f} s, "
                f"{length * 3600 / run.seconds:.1f} times real time; the first cue is off by "
                f"{starts[0] - onsets[0]:+.3f} s and the last by {starts[-1] - onsets[1]:+.3f} s"
            )


@app.command()
def many(
    folder: Folder, model: str = "base", files: int = 2000, bad: int = 20, few: int = 60
) -> None:
    """The rate and memory over many three-second files, some bad, against a few."""
    clips, rates = read_clips(folder, few), []
    with _scratch(folder, model) as scratch:
        warm_up = _warm_up(scratch, "-m", model)
        for name, count, spoilt in ("few", few, 0), ("many", files, bad):
            failures = write_short(scratch / name, clips, count, spoilt)
            run = watch([scratch / name, "-m", model, "-o", scratch / f"{name}-out"])
            rates.append((count - spoilt - 1) / (run.seconds - warm_up))
            named = sum(any(f"read {path}" in line for line in run.lines) for path in failures)
            fifths = (f"{max(part, default=0):.0f}" for part in np.array_split(run.megabytes, 5))
            print(
                f"{count} files: {rates[-1]:.2f} a second, "
                f"{len(_contents(scratch / f'{name}-out'))} outputs, "
                f"{named} of {spoilt} bad ones named; most MB in each fifth: {', '.join(fifths)}"
            )
    print(f"{rates[1] / rates[0]:.1%} of the rate")


@app.command()
def kills(
    folder: Folder,
    model: str = "base",
    kills: int = 20,
    files: int = 150,
    long_files: int = 3,
    minutes: float = 25,
    seed: int = 0,
    batch_size: int = 4,
) -> None:
    """Kill a run at random moments and resume it, and compare with one that was left alone.

    A kill loses the batch under way, so a small one lets the kills reach further into the run.
    """
    with _scratch(folder, model) as scratch:
        _write_mixed(scratch / "in", folder, files, long_files, minutes)
        call = [scratch / "in", "-m", model, "-f", "srt,json", "--batch-size", batch_size, "-o"]
        whole = watch([*call, scratch / "whole"])
        expected, out = _contents(scratch / "whole"), scratch / "broken"
        draw = random.Random(seed).uniform
        moments = sorted(draw(0, whole.seconds) for _ in range(kills))
        landed = midway = wrong = 0
        for before, moment in pairwise([0, *moments]):
            landed += watch([*call, out, *["--resume"] * (before > 0)], moment - before).killed
            midway += any(scratch.glob("whisperdec/resume/*.pieces"))
            there = _contents(out).items()
            wrong += sum(expected[name] != data for name, data in there if name in expected)
        last, found = watch([*call, out, "--resume"]), _contents(out)
        print(
            f"{landed} kills landed, {midway} with a recording part done, and left {wrong} wrong "
            f"outputs among {len(there)}. The last run took {last.seconds:.0f} s, against "
            f"{whole.seconds:.0f} s unbroken. "
            f"{len(expected.items() & found.items())} of {len(expected)} outputs are "
            f"identical, with {len(found.keys() - expected.keys())} stray files."
        )
    raise typer.Exit(int(wrong > 0 or found != expected))


@app.command()
def workers(
    folder: Folder, model: str = "base", files: int = 400, long_files: int = 8, minutes: float = 5
) -> None:
    """Two workers of one thread against one, and against a run without workers."""
    with _scratch(folder, model) as scratch:
        _write_mixed(scratch / "in", folder, files, long_files, minutes)
        seconds = []
        for count in 0, 1, 2:
            call = ["-m", model, "--threads", 1, *(["--workers", count] if count else [])]
            run = watch([scratch / "in", *call, "-o", scratch / str(count)])
            seconds.append(run.seconds - _warm_up(scratch, *call))
            same = _contents(scratch / str(count)) == _contents(scratch / "0")
            print(f"{count} workers: {seconds[-1]:.1f} s, {'same' if same else 'other'} outputs")
    print(f"Two are {seconds[1] / seconds[2]:.2f} times as fast as one")


@contextmanager
def _scratch(folder: Path, model: str) -> Iterator[Path]:
    """Also the cache folder, so that no journal outlasts the benchmark. A first run fills it."""
    with TemporaryDirectory() as name:
        os.environ.update(HF_HOME=constants.HF_HOME, XDG_CACHE_HOME=name)
        write_short(Path(name, "one"), read_clips(folder, 1), 1)
        watch([Path(name, "one"), "-m", model, "-o", Path(name, "one")])
        yield Path(name)


def _warm_up(scratch: Path, *call: object) -> float:
    """The seconds that a run's first file takes, which include loading kernels."""
    return median(watch([scratch / "one", *call, "-o", scratch / "one"]).seconds for _ in range(3))


def _write_mixed(place: Path, folder: Path, files: int, long_files: int, minutes: float) -> None:
    clips = read_clips(folder)
    write_short(place, clips, files)
    for number in range(long_files):
        name = f"{number * files // long_files:06}-long.flac"
        write_long(place / name, clips[number:] + clips[:number], minutes * 60)


def _contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("*")}


def _cue_starts(srt: Path) -> list[float]:
    clocks = re.findall(r"^(\d+):(\d+):(\d+),(\d+) -->", srt.read_text("utf-8"), re.MULTILINE)
    return [3600 * int(h) + 60 * int(m) + float(f"{s}.{ms}") for h, m, s, ms in clocks]


if __name__ == "__main__":
    app()
