"""Starting a pool of workers, on this machine or on the user's Ray cluster."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from whisperdec.cluster.pool import Pool
from whisperdec.cluster.processes import process_pool
from whisperdec.errors import OptionError, WhisperdecError
from whisperdec.options import Hardware

# Even with `log_to_driver=False`, Ray prints each worker's death on standard output, among the
# transcripts. These make its log deduplicator drop every line.
QUIET_RAY = {
    "RAY_DEDUP_LOGS": "1",
    "RAY_DEDUP_LOGS_ALLOW_REGEX": "",
    "RAY_DEDUP_LOGS_SKIP_REGEX": "^",
}


@contextmanager
def pool(
    address: str | None,
    workers: int | None,
    model: str | None,
    hardware: Hardware,
    task: str | None,
) -> Iterator[Pool]:
    """A pool of actors on the Ray cluster at `address`, or with no address, of local processes."""
    if address is None:
        with process_pool(workers or 1, model, hardware, task) as processes:
            yield processes
    else:
        with _connected(address):
            from whisperdec.cluster.worker import actor_pool

            yield actor_pool(workers, model, hardware, task)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """Join a running cluster, and never start one.

    A head node queries the cloud providers' metadata addresses, even with its dashboard and usage
    statistics off, and Ray has no setting to prevent that.
    """
    if (os.environ.get("RAY_ADDRESS") if address == "auto" else address) == "local":
        raise OptionError("the Ray address 'local' names no running cluster: use --workers alone")
    os.environ.update(QUIET_RAY)  # Ray reads them when it is imported.
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray's connection errors have no common base class.
        cause = str(error).partition("\n")[0]
        raise WhisperdecError(f"cannot use the Ray cluster at {address}: {cause}") from error
    try:
        yield
    finally:
        ray.shutdown()
