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
"""The seconds of speech that are enough to detect a language."""
MOST_WINDOWS_AHEAD = 12

SWITCH_PAUSE = vad_frames(0.3)
SHORTEST_STRETCH = vad_frames(1.0)
SWITCH_COST = 6.0
"""The cost of a change of language, in log-probability times seconds of speech.

So a short stretch needs a much likelier language to switch.
"""

SURE, RULED_OUT, ENOUGH_TO_OVERRULE = 0.8, 0.02, 4.0
"""A window overrules the recording's language if it gives its own at least `SURE`, gives the
recording's less than `RULED_OUT`, and has `ENOUGH_TO_OVERRULE` seconds of speech.
"""
LEAST_SHARE = 0.01
"""The least share of a window's vote that is counted."""


@dataclass(frozen=True)
class Vote:
    language: str
    seconds: float
    """Seconds of speech, weighted by the probability that it is in this language."""


Votes = tuple[Vote, ...]
"""The votes so far, with the likeliest language first."""


def counted(votes: Votes, probs: dict[str, float], seconds: float) -> Votes:
    """`votes` plus `seconds` of speech, shared among the languages by their probabilities."""
    totals, whole = Counter({vote.language: vote.seconds for vote in votes}), sum(probs.values())
    totals.update({c: seconds * p / whole for c, p in probs.items() if p >= LEAST_SHARE * whole})
    return tuple(Vote(*each) for each in totals.most_common())


def leading(votes: Votes) -> str | None:
    return votes[0].language if votes else None


def overruled(language: str, probabilities: Probabilities, window: Window) -> str:
    """The recording's `language`, unless the window is plainly in another."""
    probs = probabilities.languages
    plain = probs[probabilities.language] >= SURE and probs[language] < RULED_OUT
    return (
        probabilities.language
        if plain and window.speech_seconds >= ENOUGH_TO_OVERRULE
        else language
    )


def with_language_sample(windows: Iterator[Window]) -> Iterator[tuple[Window, Window | None]]:
    """Pair the first window that holds speech with a sample to detect the language on.

    The sample is the window itself, unless that holds too little speech: then the next speech is
    joined to it.
    """
    ahead: list[Window] = []
    voiced: list[Window] = []
    for window in windows:
        if detected(window) >= Detected.A_WORD:
            voiced.append(window)
        if not voiced:
            yield window, None
            continue
        ahead.append(window)
        enough = sum(each.speech_seconds for each in voiced) >= ENOUGH_SPEECH
        if enough or len(ahead) == MOST_WINDOWS_AHEAD:
            break
    if ahead:
        yield (ahead[0], _joined(voiced if len(voiced) == 1 else list(map(_trimmed, voiced))))
    for rest in (ahead[1:], windows):
        yield from ((window, None) for window in rest)


def stretches(window: Window) -> list[Window]:
    """The window, cut wherever a speaker could have changed language."""
    cuts, speech_frames = [0], -window.lead
    for (start, end), (following, _) in pairwise(window.speech.tolist()):
        speech_frames += end - start
        if following - end >= SWITCH_PAUSE and speech_frames >= SHORTEST_STRETCH:
            cuts.append((end + following) // 2)
            speech_frames = 0
    parts = [window.part(start, stop) for start, stop in pairwise([*cuts, len(window.voice)])]
    return parts if len(parts) > 1 else [window]


def by_language(
    parts: Sequence[Window], probs: Sequence[dict[str, float]], before: str | None
) -> list[tuple[Window, str]]:
    """Label `parts` by the Viterbi path over languages, and join neighbours that share one."""
    paths: dict[str, tuple[float, tuple[str, ...]]]
    paths = {code: (0.0 if before in (None, code) else -SWITCH_COST, ()) for code in probs[0]}
    for part, own in zip(parts, probs, strict=True):
        best_score, best_path = max(paths.values())
        for code, staying in paths.items():
            score, path = max(staying, (best_score - SWITCH_COST, best_path))
            paths[code] = (score + part.speech_seconds * math.log(own[code] + 1e-9), (*path, code))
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
