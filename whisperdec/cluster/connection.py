"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from whisperdec.errors import WhisperdecError
from whisperdec.model.threads import usable_cores
from whisperdec.options import Hardware

if TYPE_CHECKING:
    from whisperdec.cluster.pool import Pool


@contextmanager
def private() -> Iterator[None]:
    """A cluster started in here listens on loopback only, wants a token, and calls nobody.

    Ray reads these settings when it is imported, so enter this first.
    """
    settings = {
        # Despite its name, this makes a node on any system take the loopback address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    # With the dashboard and statistics both off, the process that hosts them would still start and
    # ask the clouds' metadata addresses where it is. No setting stops that, and nothing needs it.
    with patch.dict(os.environ, settings), patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def pool(
    address: str | None,
    workers: int | None,
    model: str | None,
    hardware: Hardware,
    task: str | None,
) -> Iterator["Pool"]:
    """Workers on the cluster at `address`, or else on a private one."""
    with _local(workers or 1, hardware.threads) if address is None else _connected(address):
        from whisperdec.cluster.pool import Pool

        yield Pool(workers, model, hardware, task, same_disk=address is None)


@contextmanager
def _local(workers: int, threads: int | None) -> Iterator[None]:
    # Real cores, where Ray would count their hyperthreads too.
    cores = workers * (threads or max(usable_cores() // workers, 1))
    with private(), _connected("local", num_cpus=cores, include_dashboard=False):
        yield


@contextmanager
def _connected(address: str, **settings: Any) -> Iterator[None]:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
    except Exception as error:  # Ray has no one class for these.
        cause = str(error).partition("\n")[0]
        raise WhisperdecError(f"cannot use the Ray cluster at {address}: {cause}") from error
    # Whatever its log settings, Ray would print each worker's death among the transcripts.
    with patch("ray._private.worker._worker_logs_enabled", False, create=True):
        try:
            yield
        finally:
            ray.shutdown()
