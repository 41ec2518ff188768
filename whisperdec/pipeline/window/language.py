"""A recording's language: what it is detected on, how windows vote, and where it changes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from whisperdec.audio.presence import Detected, detected
from whisperdec.audio.windows import LONGEST, Window, vad_frames
from whisperdec.pipeline.window.probabilities import Probabilities

ENOUGH_SPEECH = 8.0
"""Seconds from which a language can be told."""
MOST_WINDOWS_AHEAD = 12

SWITCH_PAUSE = vad_frames(0.3)
SHORTEST_STRETCH = vad_frames(1.0)
SWITCH_COST = 6.0
"""In log-probability times seconds of speech, so that a short stretch needs strong evidence."""

SURE, RULED_OUT, ENOUGH_TO_OVERRULE = 0.8, 0.02, 4.0
"""One window has another language than the rest if it gives that this probability, leaves theirs
less than the second, and has these seconds of speech."""
LEAST_SHARE = 0.01
"""Of a window's vote. Smaller shares are not counted."""


@dataclass(frozen=True)
class Vote:
    language: str
    seconds: float
    """Of speech, weighted by the probability that it is in this language."""


Votes = tuple[Vote, ...]
"""The likeliest language first."""


def counted(votes: Votes, chances: dict[str, float], seconds: float) -> Votes:
    """`votes`, with those of some more speech."""
    totals, whole = Counter({vote.language: vote.seconds for vote in votes}), sum(chances.values())
    totals.update({c: seconds * p / whole for c, p in chances.items() if p >= LEAST_SHARE * whole})
    return tuple(Vote(*each) for each in totals.most_common())


def leading(votes: Votes) -> str | None:
    return votes[0].language if votes else None


def overruled(language: str, probabilities: Probabilities, window: Window) -> str:
    """The recording's `language`, unless the window is plainly in another."""
    chances = probabilities.languages
    plain = chances[probabilities.language] >= SURE and chances[language] < RULED_OUT
    return (
        probabilities.language
        if plain and window.speech_seconds >= ENOUGH_TO_OVERRULE
        else language
    )


def with_language_sample(windows: Iterator[Window]) -> Iterator[tuple[Window, Window | None]]:
    """Pair the first window that holds speech with a sample to detect the language on.

    That is the window itself, unless it is a mere greeting: then the next speech is joined to it.
    """
    ahead: list[Window] = []
    spoken: list[Window] = []
    for window in windows:
        if detected(window) >= Detected.A_WORD:
            spoken.append(window)
        if not spoken:
            yield window, None
            continue
        ahead.append(window)
        enough = sum(each.speech_seconds for each in spoken) >= ENOUGH_SPEECH
        if enough or len(ahead) == MOST_WINDOWS_AHEAD:
            break
    if ahead:
        yield ahead[0], _joined(spoken if len(spoken) == 1 else list(map(_trimmed, spoken)))
    for rest in (ahead[1:], windows):
        yield from ((window, None) for window in rest)


def stretches(window: Window) -> list[Window]:
    """The window, cut wherever a speaker could have changed language."""
    cuts, spoken = [0], -window.lead
    for (start, end), (following, _) in pairwise(window.speech.tolist()):
        spoken += end - start
        if following - end >= SWITCH_PAUSE and spoken >= SHORTEST_STRETCH:
            cuts.append((end + following) // 2)
            spoken = 0
    parts = [window.part(start, stop) for start, stop in pairwise([*cuts, len(window.voice)])]
    return parts if len(parts) > 1 else [window]


def by_language(
    parts: Sequence[Window], chances: Sequence[dict[str, float]], before: str | None
) -> list[tuple[Window, str]]:
    """Join neighbouring `parts` that share a language. Weak evidence does not make a switch."""
    paths: dict[str, tuple[float, tuple[str, ...]]]
    paths = {code: (0.0 if before in (None, code) else -SWITCH_COST, ()) for code in chances[0]}
    for part, chance in zip(parts, chances, strict=True):
        best_score, best_path = max(paths.values())
        for code, staying in paths.items():
            score, path = max(staying, (best_score - SWITCH_COST, best_path))
            paths[code] = score + part.speech_seconds * math.log(chance[code] + 1e-9), (*path, code)
    labelled = groupby(zip(parts, max(paths.values())[1], strict=True), key=lambda pair: pair[1])
    return [(_joined([part for part, _ in run]), code) for code, run in labelled]


def _joined(windows: list[Window]) -> Window:
    if len(windows) == 1:
        return windows[0]
    samples = np.concatenate([window.samples for window in windows])
    voice = np.concatenate([window.voice for window in windows])
    return Window(windows[0].offset, samples, voice, windows[0].lead).part(0, LONGEST)


def _trimmed(window: Window) -> Window:
    first, last = window.speech[0, 0].item(), window.speech[-1, 1].item()
    return window.part(max(first - SWITCH_PAUSE, 0), last + SWITCH_PAUSE)
