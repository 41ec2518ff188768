"""One run of the real `transcribe` command, watched from outside. Memory is read from /proc."""

import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

STARTER = "starter.missing"
"""The first input. The line that says it is not there marks the end of start-up."""
POLL_SECONDS = 0.05


@dataclass
class Watched:
    lines: list[str] = field(default_factory=list)
    started: float = inf
    ended: float = inf
    """When the last line came, which is the summary."""
    megabytes: list[float] = field(default_factory=list)
    """Resident memory, at even steps once it had started."""
    peak_megabytes: float = 0
    killed: bool = False

    @property
    def seconds(self) -> float:
        return self.ended - self.started


def watch(arguments: Sequence[object], kill_after: float = inf) -> Watched:
    command = [sys.executable, "-m", "whisperdec", "transcribe", STARTER, *map(str, arguments)]
    run = Watched()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:

        def listen() -> None:
            for line in process.stderr or ():
                run.ended = time.monotonic()
                if STARTER in line:
                    run.started = run.ended
                run.lines.append(line.strip())

        (listener := threading.Thread(target=listen)).start()
        while process.poll() is None:
            if (elapsed := time.monotonic() - run.started) >= 0:
                _note_memory(run, process.pid)
            if elapsed >= kill_after:
                process.kill()
                run.killed = True
            time.sleep(POLL_SECONDS)
        listener.join()
    if run.started == inf or not (run.killed or " done, " in run.lines[-1]):
        raise SystemExit("\n".join(["the command did not finish:", *run.lines]))
    return run


def _note_memory(run: Watched, pid: int) -> None:
    with suppress(OSError, IndexError):  # It has just ended.
        status = Path(f"/proc/{pid}/status").read_text()
        now, peak = (
            int(status.partition(key)[2].split()[0]) / 1024 for key in ("VmRSS:", "VmHWM:")
        )
        run.megabytes.append(now)
        run.peak_megabytes = peak
