"""Keeps decoded audio on the player's clock, by telling real gaps from faulty timestamps."""

from statistics import median

from whisperdec.audio.chunks import Notify

# Seconds. Codec priming and timestamp jitter stay below this, and must not move any sample.
TOLERANCE = 0.1
# A longer step back starts a new clock, as where two broadcasts were joined.
MAX_OVERLAP = 10.0
MAX_GAP = 1800.0
# Beyond one longest gap, each second of sound earns this much silence. It is what a call needs
# that sends one 20 ms packet in every 400 ms while nobody speaks.
SILENCE_PER_SECOND = 20
# Sound can be packed into next to nothing, so the silence must also be earned by the file's size.
BYTES_PER_SILENT_SECOND = 100

GAPS = "the audio has gaps, which count as silence"
JUMPS = "the timestamps jump too far to be believed; the audio was joined up across the jump"


class Clock:
    """Times one track's frames. `origin` is the timestamp, in seconds, where playback starts."""

    def __init__(self, origin: float, file_bytes: int, notify: Notify) -> None:
        self._origin = origin
        self._most_earned = file_bytes / BYTES_PER_SILENT_SECOND
        self._notify = notify
        self._sound = 0.0
        self._silence = 0.0

    @property
    def now(self) -> float:
        """The timestamp that the next frame should have."""
        return self._origin + self._silence + self._sound

    def place(self, time: float | None, duration: float, next_time: float | None) -> float:
        """Account for a frame, and return the seconds of silence that go before it."""
        gap = 0.0
        if time is not None and abs(step := time - self.now) > TOLERANCE:
            if next_time is not None:
                # One stray timestamp is outvoted by the frames on either side.
                step = median((0.0, step, next_time - duration - self.now))
            gap = self._follow(step)
        self._sound += duration
        return gap

    def _follow(self, step: float) -> float:
        earned = min(SILENCE_PER_SECOND * self._sound, self._most_earned)
        allowance = min(MAX_GAP, MAX_GAP + earned - self._silence)
        if TOLERANCE < step <= allowance:
            if self._sound:
                self._notify(GAPS)
            self._silence += step
            return step
        if step > max(TOLERANCE, allowance) or step < -MAX_OVERLAP:
            self._notify(JUMPS)
            self._origin += step
        return 0.0
