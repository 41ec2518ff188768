"""The best way to share a run of frames among states that come in a fixed order."""

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]


def best_path(scores: Scores, optional: NDArray[np.bool_], entry: Scores) -> NDArray[np.intp]:
    """The frame at which each state begins, and then the number of frames.

    `scores` [states, frames] is what a state gains in each frame that it holds, and `entry` what it
    gains by beginning there. A state holds at least one frame unless it is `optional`.
    """
    states, frames = scores.shape
    held = np.pad(scores.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    began = np.empty((states, frames + 1), np.intp)
    steps = np.arange(frames + 1)
    best = np.where(steps == 0, 0.0, -np.inf)  # by the frame at which the last state so far ends
    for state in range(states):
        starting = best[:-1] - held[state, :-1] + entry[state]
        running = np.maximum.accumulate(starting)
        began[state, 1:] = np.maximum.accumulate(np.where(starting == running, steps[:-1], 0))
        with_state = np.append(-np.inf, running + held[state, 1:])
        if optional[state]:
            np.copyto(began[state], steps, where=best >= with_state)
            with_state = np.maximum(best, with_state)
        best = with_state

    edges = [frames]
    for state in reversed(range(states)):
        edges.append(began[state, edges[-1]])
    return np.array(edges[::-1])
