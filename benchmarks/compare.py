"""The command that runs whisperdec and its peers side by side. It needs Linux."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks import report
from benchmarks.manifest import read_manifest
from benchmarks.measure import measure
from benchmarks.scoring import Pairs
from benchmarks.systems import PEER, SYSTEMS, Settings


def compare(
    folders: Annotated[list[Path], Argument(help="Folders that hold a manifest.jsonl.")],
    model: Annotated[str, Option(help="A Whisper size, such as tiny, base or turbo.")] = "base",
    systems: Annotated[str, Option(help=f"Any of {', '.join(SYSTEMS)}.")] = f"whisperdec,{PEER}",
    threads: Annotated[int | None, Option(min=1, help="Cores to use; by default, all.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Recordings to take from a folder.")] = None,
    each_alone: Annotated[bool, Option(help="Give whisperdec one file a call.")] = False,
    detect_language: Annotated[bool, Option(help="Withhold the manifest's language.")] = False,
    words: Annotated[bool, Option(help="Ask for word times, and score them.")] = False,
    save: Annotated[Path | None, Option(help="Write every transcript as JSON lines.")] = None,
) -> None:
    """Print each system's speed, error rate and peak memory on each folder."""
    pooled: dict[str, Pairs] = {name.strip(): [] for name in systems.split(",")}
    if unknown := pooled.keys() - SYSTEMS.keys():
        raise typer.BadParameter(f"unknown system {min(unknown)!r}", param_hint="--systems")
    try:
        manifests = {folder: read_manifest(folder)[:limit] for folder in folders}
    except OSError as error:
        raise typer.BadParameter(str(error)) from error

    # The measured processes inherit this, so all run on the same cores.
    cores = sorted(os.sched_getaffinity(0))[:threads]
    os.sched_setaffinity(0, cores)
    settings = Settings(model, len(cores), each_alone, detect_language, words)

    for folder, recordings in manifests.items():
        minutes = sum(recording.duration for recording in recordings) / 60
        title = f"{folder}: {len(recordings)} files, {minutes:.1f} min, {model}, {len(cores)} cores"
        print(title, end="\n\n", flush=True)
        runs = {system: measure(system, recordings, settings) for system in pooled}
        print(report.folder_table(recordings, runs, settings), end="\n\n", flush=True)
        for system, run in runs.items():
            pooled[system] += zip(recordings, run.hypotheses, strict=True)
    if len(manifests) > 1:
        print("All folders", report.pooled_table(pooled), sep="\n\n")
    if save:
        save.write_text("".join(report.json_lines(pooled)), encoding="utf-8")


if __name__ == "__main__":
    typer.run(compare)
