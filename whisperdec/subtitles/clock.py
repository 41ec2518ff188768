"""Rounding and formatting times for files. A tick is a format's smallest step, in ms."""

from collections.abc import Sequence

MILLISECOND, CENTISECOND = 1, 10


def milliseconds(seconds: float, tick: int = MILLISECOND) -> int:
    """`seconds` in milliseconds, rounded to a multiple of `tick`."""
    return round(seconds * 1000 / tick) * tick


def clock(ms: int, decimal: str = ".") -> str:
    """HH:MM:SS.mmm, with as many digits of hours as it takes."""
    hours, minutes, seconds = ms // 3_600_000, ms // 60_000 % 60, ms // 1000 % 60
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal}{ms % 1000:03}"


def snap(spans: Sequence[tuple[float, float]], duration: float, tick: int) -> list[tuple[int, int]]:
    """Spans of seconds as milliseconds in whole ticks: in order, disjoint and within `duration`.

    A span that would round to nothing takes a tick from its neighbours. It comes out empty only
    if the whole recording has fewer ticks than there are spans.
    """
    starts: list[int] = []
    for start, _ in spans:
        starts.append(max(milliseconds(start, tick), starts[-1] + tick if starts else 0))

    snapped = []
    limit = int(round(duration * 1000, 6)) // tick * tick  # 1.001 * 1000 is 1000.99…
    for start, (_, end) in zip(reversed(starts), reversed(spans), strict=True):
        start = max(min(start, limit - tick), 0)
        snapped.append((start, min(max(milliseconds(end, tick), start + tick), limit)))
        limit = start
    return snapped[::-1]
