"""Shortening the pauses in a window before it is encoded.

Whisper takes a long pause for the end of a sentence, and invents words to finish the sentence.
"""

import numpy as np
from numpy.typing import NDArray

from whisperdec.audio.windows import SPEECH_ENDS, Window, runs, vad_frames

KEPT = vad_frames(0.3)
"""VAD frames of a pause that are kept on each side."""
ABOVE_NOISE_DB, BELOW_SPEECH_DB = 8.0, 40.0
"""Nothing is said in a frame that is this near the noise floor, or this far below the speech."""


def audible(window: Window) -> NDArray[np.bool_]:
    """For each VAD frame, whether to encode it."""
    kept = np.ones(len(window.voice), bool)
    if not window.has_speech:
        return kept
    level, voiced = window.level, window.voice >= SPEECH_ENDS
    noise, speech = np.percentile(level, 10), np.percentile(level[voiced], 90)
    silent = ~voiced & (level < max(noise + ABOVE_NOISE_DB, speech - BELOW_SPEECH_DB))
    for start, stop in runs(silent):
        kept[start + KEPT : max(stop - KEPT, 0)] = False
    return kept
