"""Runs as Markdown tables, and as JSON lines for a closer look."""

import json
from collections.abc import Iterator
from typing import TypeAlias

from benchmarks import scoring
from benchmarks.manifest import Recording
from benchmarks.measure import Run
from benchmarks.systems import PEER, Settings

Row: TypeAlias = dict[str, str | None]


def folder_table(recordings: list[Recording], runs: dict[str, Run], settings: Settings) -> str:
    duration = sum(recording.duration for recording in recordings)
    rows, peer = [], next((run for system, run in runs.items() if system.startswith(PEER)), None)
    for system, run in runs.items():
        pairs = list(zip(recordings, run.hypotheses, strict=True))
        ratio = peer.seconds / run.seconds if peer else None
        accuracy = scoring.language_accuracy(pairs) if settings.detect_language else None
        rows.append(
            {
                "System": system,
                "Times real time": _number(duration / run.seconds, 1),
                "Times the peer": _number(ratio, 2),
                "WER %": _number(scoring.error_rate(pairs), 2),
                "Language right %": _number(accuracy, 1),
                "Invented words": _number(scoring.invented_words(pairs), 0),
                "Outside speech s": _number(scoring.seconds_outside_spans(pairs), 1),
                "Word boundary ms": _number(scoring.word_boundary_error(pairs), 0),
                "Peak MB": _number(run.peak_bytes / 1e6, 0),
            }
        )
    return table(rows)


def pooled_table(pooled: dict[str, scoring.Pairs]) -> str:
    return table(
        [
            {"System": system, "WER %": _number(scoring.error_rate(pairs), 2)}
            for system, pairs in pooled.items()
        ]
    )


def json_lines(pooled: dict[str, scoring.Pairs]) -> Iterator[str]:
    for system, pairs in pooled.items():
        for recording, hypothesis in pairs:
            entry = {
                "system": system,
                "audio": str(recording.path),
                "reference": recording.text,
                "text": hypothesis.text,
                "language": hypothesis.language,
                "wer": scoring.error_rate([(recording, hypothesis)]),
                "segments": [segment._asdict() for segment in hypothesis.segments],
                "words": [word._asdict() for word in hypothesis.words],
            }
            yield json.dumps(entry, ensure_ascii=False) + "\n"


def _number(value: float | None, decimals: int) -> str | None:
    return None if value is None else f"{value:.{decimals}f}"


def table(rows: list[Row]) -> str:
    """Names on the left and numbers on the right, without the columns that are empty."""
    columns: list[list[str]] = []
    for heading in rows[0]:
        if any(cells := [row[heading] or "" for row in rows]):
            width = max(map(len, [heading, *cells]))
            align, rule = (str.rjust, "-:") if columns else (str.ljust, "--")
            lines = [heading, rule.rjust(width, "-"), *cells]
            columns.append([align(line, width) for line in lines])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
