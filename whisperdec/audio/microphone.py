"""The microphone, as mono 16-bit PCM."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from whisperdec.errors import AudioError

POLL = 0.5
OVERFLOW = "the sound system dropped some audio"


@contextmanager
def microphone(
    name: str | None, notify: Callable[[str], None]
) -> Iterator[tuple[Iterator[bytes], int]]:
    """Yield the PCM pieces and their rate, which is the device's own since not all can resample."""
    try:
        import sounddevice
    except OSError as error:
        raise AudioError("the microphone needs the PortAudio library: install it") from error

    captured = queue.SimpleQueue[bytes]()

    def keep(data: Any, count: int, time: Any, status: Any) -> None:
        captured.put(bytes(data))
        if status.input_overflow:
            notify(OVERFLOW)

    def pieces() -> Iterator[bytes]:
        while not stream.closed and (stream.active or not captured.empty()):
            with suppress(queue.Empty):
                yield captured.get(timeout=POLL)
        raise AudioError("the microphone has stopped")

    device = int(name) if name and name.isdecimal() else name
    try:
        # The model can keep Python busy for a while, so the device needs a deep buffer.
        stream = sounddevice.RawInputStream(
            device=device, channels=1, dtype="int16", latency="high", callback=keep
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        raise AudioError(f"cannot open the microphone: {error}") from error
    with stream:
        yield pieces(), round(stream.samplerate)
