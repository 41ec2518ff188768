"""Workers as child processes, which exchange pickles with the parent over their standard streams.

Unlike `multiprocessing`, this gives each child its own environment, and keeps its output and its
leftovers, such as warnings of leaked semaphores, off the user's terminal.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import IO, Any, cast

import torch

from whisperdec.archive.transcriber import Transcriber
from whisperdec.cluster.pool import END, NEXT_SOURCE, Pool, WorkerDied, shares
from whisperdec.model.threads import usable_cores
from whisperdec.options import Hardware, Options
from whisperdec.pipeline.recording.state import Resumed, Update


@contextmanager
def process_pool(
    count: int, model: str | None, hardware: Hardware, task: str | None
) -> Iterator[Pool]:
    """A pool of `count` processes, which share out the cores and take one GPU each, if any."""
    cores = count * (hardware.threads or max(usable_cores() // count, 1))
    _, threads, gpus = shares([{"CPU": cores, "GPU": torch.cuda.device_count()}], count, hardware)
    hardware = replace(hardware, threads=threads, device="cuda" if gpus else "cpu")
    with ExitStack() as running:
        workers = []
        for index in range(count):
            workers.append(ProcessWorker(model, hardware, task, _gpu_id(index) if gpus else ""))
            running.callback(workers[-1].close)
        yield Pool(workers, first=workers[0])


class ProcessWorker:
    """A `Worker` in a child process that runs `serve`. It restarts the child if that dies."""

    def __init__(self, model: str | None, hardware: Hardware, task: str | None, gpu: str) -> None:
        self._arguments = model, hardware, task
        self._environment = os.environ | {
            "CUDA_VISIBLE_DEVICES": gpu,
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        self._restarting, self._stopped = threading.Lock(), False
        self._identity: str
        self._start()

    def identity(self) -> str:
        self._identity = self._identity or cast(str, self._receive())
        return self._identity

    def messages(self, options: Options) -> Iterator[Update | str]:
        self._send(options)
        return iter(self._receive, END)

    def give(self, source: Resumed | None) -> None:
        self._send(source)

    def stop(self) -> None:
        with self._restarting:
            self._stopped = True
            self._process.kill()

    def close(self) -> None:
        """Kill the child, close its pipes and wait for it."""
        with suppress(OSError), self._process:
            self._process.kill()

    def _start(self) -> None:
        # Without -P, a stray "random.py" in the current folder would be imported.
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=self._environment
        )
        self._identity = ""
        self._send(self._arguments)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # The child is dead, which the next `_receive` reports.
            _write(cast(IO[bytes], self._process.stdin), message)

    def _receive(self) -> Any:
        try:
            message = pickle.load(cast(IO[bytes], self._process.stdout))
        except (EOFError, pickle.UnpicklingError) as error:
            with self._restarting:
                if not self._stopped:
                    self.close()
                    self._start()
            raise WorkerDied from error
        if isinstance(message, Exception):
            raise message
        return message


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """The child's main loop. It ends when the parent does, since both pipes then break."""

    def next_source() -> Resumed | None:
        _write(replies, NEXT_SOURCE)
        return cast(Resumed | None, pickle.load(requests))

    try:
        transcriber = Transcriber(*pickle.load(requests))
    except Exception as error:
        _write(replies, error)
        return
    _write(replies, transcriber.identity)
    while True:
        options = pickle.load(requests)
        try:
            for update in transcriber.updates(iter(next_source, None), options):
                _write(replies, update)
            _write(replies, END)
        except Exception as error:
            _write(replies, error)


def _write(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _gpu_id(index: int) -> str:
    """The value of CUDA_VISIBLE_DEVICES that selects this process's GPU number `index`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index] if visible else str(index)


def _take_over(descriptor: int, mode: str) -> IO[bytes]:
    """Open a standard stream for our use alone. Other code finds the null device in its place."""
    stream = os.fdopen(os.dup(descriptor), mode)
    os.dup2(sys.stderr.fileno(), descriptor)
    return stream


if __name__ == "__main__":
    serve(_take_over(0, "rb"), _take_over(1, "wb"))
