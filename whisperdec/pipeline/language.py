"""Choosing what to detect a recording's language on, and naming it afterwards."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from whisperdec.audio.windows import LONGEST, Window
from whisperdec.transcript import Segment

ENOUGH_SPEECH = 8.0
"""Seconds from which a language can be told."""
MOST_WINDOWS_AHEAD = 12


def with_language_sample(windows: Iterator[Window]) -> Iterator[tuple[Window, Window | None]]:
    """Pair the first window that holds speech with a sample to detect the language on.

    That is the window itself, unless it is a mere greeting: then the next speech is joined to it.
    """
    ahead: list[Window] = []
    for window in windows:
        if not (ahead or window.has_speech):
            yield window, None
            continue
        ahead.append(window)
        if (
            sum(w.speech_seconds for w in ahead) >= ENOUGH_SPEECH
            or len(ahead) == MOST_WINDOWS_AHEAD
        ):
            break
    if ahead:
        yield ahead[0], _joined([window for window in ahead if window.has_speech])
    for rest in (ahead[1:], windows):
        yield from ((window, None) for window in rest)


def main_language(segments: Iterable[Segment]) -> str | None:
    """The language that is spoken for longest."""
    milliseconds = Counter[str | None]()
    for segment in segments:
        milliseconds[segment.language] += round(1000 * (segment.end - segment.start))
    return max(milliseconds, key=milliseconds.__getitem__, default=None)


def _joined(windows: list[Window]) -> Window:
    if len(windows) == 1:
        return windows[0]
    samples = np.concatenate([window.samples for window in windows])
    return Window(0, samples, np.concatenate([window.voice for window in windows])).part(0, LONGEST)
