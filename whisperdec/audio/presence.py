"""How sure the speech detector is that somebody speaks in a window."""

from enum import IntEnum

from whisperdec.audio.windows import CERTAIN, VAD_FRAME_SECONDS, Window


class Detected(IntEnum):
    NOTHING = 0
    PERHAPS = 1
    """A level that some music and animal sounds reach too."""
    A_WORD = 2
    SPEECH = 3


_DETECTED_BY = {  # a probability, and the seconds that must lie above it
    Detected.SPEECH: (CERTAIN, 1.0),
    Detected.A_WORD: (CERTAIN, 0.06),
    Detected.PERHAPS: (0.9, 0.15),
}


def detected(window: Window) -> Detected:
    for verdict, (probability, seconds) in _DETECTED_BY.items():
        if (window.voice > probability).sum() * VAD_FRAME_SECONDS >= seconds:
            return verdict
    return Detected.NOTHING
