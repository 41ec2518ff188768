"""A Viterbi search that divides a run of frames among states in a fixed order."""

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]


def best_path(scores: Scores, optional: NDArray[np.bool_], entry: Scores) -> NDArray[np.intp]:
    """The frame at which each state begins, and then the number of frames.

    `scores` [states, frames] is what a state gains in each frame that it holds, and `entry` what it
    gains by beginning there. A state holds at least one frame unless it is `optional`.
    """
    held = np.pad(scores.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    # best[s, t] is the score of the first t frames in the first s states.
    best = np.full((len(scores) + 1, held.shape[1]), -np.inf)
    best[0, 0] = 0
    starting = entry - held[:, :-1]
    for state, may_skip in enumerate(optional):
        starting[state] += best[state, :-1]
        np.add(np.maximum.accumulate(starting[state]), held[state, 1:], out=best[state + 1, 1:])
        if may_skip:
            np.maximum(best[state], best[state + 1], out=best[state + 1])

    edges = [scores.shape[1]]
    for state in reversed(range(len(scores))):
        end = edges[-1]
        skipped = optional[state] and best[state + 1, end] == best[state, end]
        edges.append(end if skipped else int(starting[state, :end].argmax()))
    return np.array(edges[::-1])
