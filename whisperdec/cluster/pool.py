"""Workers that Ray places and replaces, each of which takes a file whenever it has room."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from math import inf
from queue import SimpleQueue
from typing import Any

import ray

from whisperdec.archive.backlog import Backlog, Job, News
from whisperdec.cluster.worker import Host, Remote, WorkerDied, identity_of, plain_errors
from whisperdec.errors import ModelError, OptionError
from whisperdec.options import Hardware, Options


class Pool:
    def __init__(
        self,
        workers: int | None,
        model: str | None,
        hardware: Hardware,
        task: str | None,
        same_disk: bool,
    ) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        workers, threads, gpus = shares(nodes, workers, hardware)
        host = ray.remote(Host).options(
            num_cpus=threads,
            num_gpus=gpus,
            max_restarts=-1,
            max_concurrency=2,  # `give` is called while `updates` runs
            scheduling_strategy="SPREAD",
        )
        hardware = replace(hardware, threads=threads, device="cuda" if gpus else "cpu")
        self._actors: list[Any] = [host.remote(model, hardware, task) for _ in range(workers)]
        self._same_disk = same_disk
        try:
            with plain_errors():
                self.identity = identity_of(self._actors)
        except WorkerDied as error:
            raise ModelError(f"cannot load the model: {error}") from error

    def news(self, jobs: Sequence[Job], options: Options) -> Generator[News, None, None]:
        """In the order in which it comes. The workers end with it."""
        backlog, coming = Backlog(jobs, options), SimpleQueue[News | Exception]()

        def relay(actor: Any) -> None:
            try:
                for news in backlog.work(Remote(actor, self.identity, self._same_disk)):
                    coming.put(news)
            except Exception as error:
                coming.put(error)

        with ThreadPoolExecutor(len(self._actors)) as threads:
            try:
                for actor in self._actors:
                    threads.submit(relay, actor)
                left = len(jobs)
                while left:
                    if isinstance(news := coming.get(), Exception):
                        raise news
                    left -= news.update.outcome is not None
                    yield news
            finally:
                backlog.close()
                for actor in self._actors:
                    ray.kill(actor)


def shares(
    nodes: Sequence[dict[str, float]], workers: int | None, hardware: Hardware
) -> tuple[int, int, int]:
    """How many workers, and the CPUs and GPUs of each. By default they fill the cluster."""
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
        raise OptionError(f"the cluster has room for {fit} workers with {each} each, not {workers}")
    threads = hardware.threads or next(n for n in count(1) if room(n + 1) < workers)
    return workers, threads, gpus
