"""A pool of workers, each of which takes another file whenever its batch has room."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from math import inf
from queue import SimpleQueue
from typing import Protocol

from whisperdec.archive.backlog import Backlog, ItemUpdate, WorkItem
from whisperdec.errors import ModelError, OptionError
from whisperdec.options import Hardware, Options
from whisperdec.pipeline.recording.state import Resumed, Update

NEXT_SOURCE, END = "next source", "end"
"""A worker's messages other than updates: its batch has room, and it has finished."""


class WorkerDied(Exception):
    """A worker's process died. The worker's next call goes to a replacement."""

    def __init__(self) -> None:
        super().__init__("the worker died, perhaps for lack of memory")


class Worker(Protocol):
    """A handle to a `Transcriber` in another process. Its calls may raise `WorkerDied`."""

    def identity(self) -> str:
        """Wait for the model to load, and return its `Transcriber.identity`."""

    def messages(self, options: Options) -> Iterator[Update | str]:
        """Start transcribing. Yields updates, and `NEXT_SOURCE`, which `give` must answer."""

    def give(self, source: Resumed | None) -> None:
        """Send the next source, or None if there are no more."""

    def stop(self) -> None:
        """Kill the process for good. Any thread may call this."""


class Pool:
    """Has the interface of `Transcriber`, and shares the files among its workers."""

    def __init__(self, workers: Sequence[Worker], first: Worker) -> None:
        """Waits for `first` to load its model, which the others' models must match."""
        self._workers = workers
        try:
            self.identity = first.identity()
        except WorkerDied as error:
            raise ModelError(f"cannot load the model: {error}") from error

    def process(
        self, items: Sequence[WorkItem], options: Options
    ) -> Generator[ItemUpdate, None, None]:
        """Transcribe `items`, yield their updates as they arrive, and then stop the workers."""
        backlog, arrived = Backlog(items, options), SimpleQueue[ItemUpdate | Exception]()

        def relay(worker: Worker) -> None:
            try:
                for each in backlog.work(partial(self._updates, worker)):
                    arrived.put(each)
            except Exception as error:
                arrived.put(error)

        with ThreadPoolExecutor(len(self._workers)) as threads:
            try:
                for worker in self._workers:
                    threads.submit(relay, worker)
                left = len(items)
                while left:
                    if isinstance(each := arrived.get(), Exception):
                        raise each
                    left -= each.update.outcome is not None
                    yield each
            finally:
                backlog.close()
                for worker in self._workers:
                    worker.stop()

    def _updates(
        self, worker: Worker, sources: Iterable[Resumed], options: Options
    ) -> Generator[Update, None, None]:
        """`Transcriber.updates`, run on `worker`."""
        if worker.identity() != self.identity:
            raise ModelError("the workers differ in their model files or in their precision")
        remaining = iter(sources)
        for message in worker.messages(options):
            if isinstance(message, Update):
                yield message
            else:
                worker.give(next(remaining, None))


def shares(
    nodes: Sequence[dict[str, float]], workers: int | None, hardware: Hardware
) -> tuple[int, int, int]:
    """The number of workers, and the CPUs and GPUs of each. By default they fill the nodes."""
    any_gpu = any(node.get("GPU") for node in nodes)
    gpus = int(any_gpu if hardware.device is None else hardware.device == "cuda")

    def room(threads: int) -> int:
        fits = (node.get("CPU", 0) // threads for node in nodes)
        limits = (node.get("GPU", 0) if gpus else inf for node in nodes)
        return int(sum(map(min, fits, limits)))

    least = hardware.threads or 1
    smallest_node = int(min((node["CPU"] for node in nodes if node.get("CPU")), default=1))
    workers = workers or room(hardware.threads or (1 if gpus else smallest_node)) or 1
    if (fit := room(least)) < workers:
        each = f"{least} CPU" + (" and a GPU" if gpus else "")
        raise OptionError(f"there is room for {fit} workers with {each} each, not {workers}")
    threads = hardware.threads or next(n for n in count(1) if room(n + 1) < workers)
    return workers, threads, gpus
