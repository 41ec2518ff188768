"""Runs one system over some recordings in a fresh process, for its time and its peak memory."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.manifest import SAMPLES, Recording, read_manifest
from benchmarks.systems import SYSTEMS, Hypothesis, Settings, Transcriber


@dataclass(frozen=True)
class Run:
    hypotheses: list[Hypothesis]
    seconds: float
    """Reading the audio counts; loading the model and one warm-up do not."""
    peak_bytes: int


def measure(system: str, recordings: list[Recording], settings: Settings) -> Run:
    checkpoint = SYSTEMS[system].checkpoint(settings.model)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, system, checkpoint, recordings, settings).result()


def _run(system: str, checkpoint: str, recordings: list[Recording], settings: Settings) -> Run:
    transcribe = SYSTEMS[system].load(checkpoint, settings)
    _transcribe_all(transcribe, read_manifest(SAMPLES)[:1], settings)
    start = time.perf_counter()
    hypotheses = _transcribe_all(transcribe, recordings, settings)
    return Run(hypotheses, time.perf_counter() - start, memory_bytes("VmHWM"))


def _transcribe_all(
    transcribe: Transcriber, recordings: list[Recording], settings: Settings
) -> list[Hypothesis]:
    """One call takes one language, so the recordings go in a group for each."""
    groups: dict[str | None, list[str]] = {}
    for recording in recordings:
        language = None if settings.detect_language else recording.language
        groups.setdefault(language, []).append(str(recording.path))
    by_path: dict[str, Hypothesis] = {}
    for language, paths in groups.items():
        by_path.update(zip(paths, transcribe(paths, language), strict=True))
    return [by_path[str(recording.path)] for recording in recordings]


def memory_bytes(figure: str) -> int:
    """VmRSS for this process now, or VmHWM for its peak."""
    # Not getrusage: its peak is inherited from the parent process.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{figure}:")[2].split()[0])
