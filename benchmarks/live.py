"""Live captions for recordings that are fed at real speed: delay, error rate and memory."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Annotated, NamedTuple

import numpy as np
import typer

import whisperdec
from benchmarks.manifest import Recording, Timed, read_manifest
from benchmarks.measure import memory_bytes
from benchmarks.report import Row, table
from benchmarks.scoring import error_rate, matched
from benchmarks.systems import Hypothesis
from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE, Audio

PIECE = SAMPLE_RATE // 10


class Confirmed(NamedTuple):
    word: Timed
    at: float
    megabytes: float


def measure(
    folder: Annotated[Path, typer.Argument(help="A folder that holds a manifest.jsonl.")],
    model: str = "base",
    limit: Annotated[int | None, typer.Option(help="Recordings to take.")] = None,
    silence: Annotated[float, typer.Option(help="Seconds of faint noise after each.")] = 52,
    period: Annotated[float, typer.Option(help="Seconds that each row covers.")] = 300,
) -> None:
    """Feed the recordings as one stream. A word's end is taken from the offline transcript."""
    recordings, loaded = read_manifest(folder)[:limit], whisperdec.load(model)
    language, gap = (
        recordings[0].language,
        np.random.default_rng(0).normal(0, 1e-4, int(silence * SAMPLE_RATE)),
    )
    parts = [np.concatenate([*Audio(r.path).blocks(), gap], dtype=np.float32) for r in recordings]
    starts = np.cumsum([0, *map(len, parts)]) / SAMPLE_RATE
    offline = list(
        loaded.transcribe_many([r.path for r in recordings], language=language, words=True)
    )

    began = time.perf_counter()
    confirmed = [
        Confirmed(Timed(word.word, word.start, word.end), time.perf_counter() - began, _megabytes())
        for caption in loaded.live(_paced(parts, began), language=language)
        for word in (caption.words if caption.confirmed else ())
    ]

    delays: list[tuple[Confirmed, float]] = []
    texts = []
    for result, start, end in zip(offline, starts, starts[1:], strict=False):
        own = {each.word: each for each in confirmed if start <= each.word.end < end}
        true = [Timed(w.word, w.start, w.end) for s in result.segments for w in s.words]
        delays += [(own[b], own[b].at - start - a.end) for a, b in matched(true, list(own))]
        texts.append("".join(word.text for word in own))
    periods = groupby(delays, key=lambda pair: int(pair[0].at // period * period))
    print(table([*(_row(f"From {at} s", list(own)) for at, own in periods), _row("All", delays)]))
    for name, heard in ("Live", texts), ("Offline", [result.text for result in offline]):
        print(f"{name} WER: {_error_rate(recordings, heard):.2f}")


def _paced(parts: Sequence[Samples], began: float) -> Iterator[Samples]:
    sent = 0
    for part in parts:
        for piece in np.split(part, range(PIECE, len(part), PIECE)):
            sent += len(piece)
            time.sleep(max(began + sent / SAMPLE_RATE - time.perf_counter(), 0))
            yield piece


def _row(label: str, delays: Sequence[tuple[Confirmed, float]]) -> Row:
    seconds = [delay for _, delay in delays]
    return {
        "Stretch": label,
        "Words": str(len(seconds)),
        "Mean delay s": f"{fmean(seconds):.2f}",
        "95th percentile s": f"{np.percentile(seconds, 95):.2f}",
        "Memory MB": f"{max(each.megabytes for each, _ in delays):.0f}",
    }


def _error_rate(recordings: Sequence[Recording], texts: Sequence[str]) -> float | None:
    hypotheses = (Hypothesis(None, [Timed(text, 0, 0)], []) for text in texts)
    return error_rate(list(zip(recordings, hypotheses, strict=True)))


def _megabytes() -> float:
    return memory_bytes("VmRSS") / 1e6


if __name__ == "__main__":
    typer.run(measure)
