"""Starting and stopping."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing

import uvicorn

from whisperdec.pipeline.model import Model
from whisperdec.server.app import build_app
from whisperdec.server.realtime import Session
from whisperdec.server.settings import Limits
from whisperdec.server.worker import Worker


class _Server(uvicorn.Server):
    sessions: set[Session]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for HTTP requests, but would cut WebSockets off in mid-sentence."""
        for listener in self.servers:
            listener.close()
        while self.sessions and not self.force_exit:
            for session in self.sessions:
                session.stop()
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


def serve(
    listener: socket.socket,
    load: Callable[[], Model],
    limits: Limits,
    key: str | None,
    announce: Callable[[], None],
) -> None:
    """Answer until a signal comes, and then finish what is under way."""
    # uvicorn raises the signal again once it has finished.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Its warnings quote malformed uploads.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    with closing(Worker(load)) as worker:
        sessions = set[Session]()
        config = uvicorn.Config(
            build_app(worker, limits, key, sessions),
            lifespan="off",
            log_level="warning",
            access_log=False,  # A query string can hold a key.
            ws="websockets-sansio",
            ws_per_message_deflate=False,  # A few bytes could unpack to more than we read.
            ws_ping_timeout=None,  # A pong waits behind the audio of a client that is held back.
        )
        server = _Server(config)
        server.sessions = sessions
        # The command made collections rare for its start-up. Here, cycles would keep audio alive.
        gc.freeze()
        gc.set_threshold(2000)
        announce()
        server.run([listener])
