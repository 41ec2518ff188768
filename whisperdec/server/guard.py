"""What every request passes through: who may ask, how much and how slowly, and the count."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whisperdec.server.metrics import Metrics
from whisperdec.server.problems import Problem, problem_of
from whisperdec.server.settings import Limits

KEY_PROTOCOL = "openai-insecure-api-key."
"""A browser cannot give a WebSocket headers, so OpenAI takes the key in a subprotocol."""
SLOWEST_UPLOAD = 1000
"""The slowest upload, in bytes a second. A slower one times out like one that stalls."""
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        key: str | None,
        public: Collection[str],
        limits: Limits,
        metrics: Metrics,
    ) -> None:
        """The `public` paths need no key."""
        self._app, self._key, self._public = app, key, public
        self._limits, self._metrics, self._queued = limits, metrics, 0
        metrics.queue.set_function(lambda: self._queued)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection, start = HTTPConnection(scope), time.monotonic()
        client = _Client(receive, send, self._limits, uploads=scope["type"] == "http")
        try:
            self._check_site(connection)
            self._check_key(connection)
            client.check_size(int(connection.headers.get("content-length", 0)))
            with self._in_queue(scope):
                await self._app(scope, client.receive, client.send)
        except Exception as error:
            problem = problem_of(error)
            if not client.status:
                with suppress(OSError):
                    await problem.response()(scope, client.receive, client.send)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, client.status or 499).inc()
            self._metrics.seconds.labels(route).observe(time.monotonic() - start)

    def _check_site(self, connection: HTTPConnection) -> None:
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        # A page can point its own name at us, and so be its own origin. It cannot know a key.
        if not (self._key or _is_loopback(host)):
            message = "without an API key, this server answers only to localhost or its address"
            raise Problem(message, 403, "forbidden_host")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            raise Problem("pages from other sites may not use this server", 403, "forbidden_origin")

    def _check_key(self, connection: HTTPConnection) -> None:
        if not self._key or connection.scope["path"] in self._public:
            return
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        protocols = connection.scope.get("subprotocols", ())
        offered = [p.removeprefix(KEY_PROTOCOL) for p in protocols if p.startswith(KEY_PROTOCOL)]
        offered += [token.strip()] if scheme.lower() == "bearer" else []
        if not any(compare_digest(key.encode(), self._key.encode()) for key in offered[-1:]):
            message = "the API key is missing or wrong: send it as Authorization: Bearer KEY"
            raise Problem(message, 401, "invalid_api_key")

    @contextmanager
    def _in_queue(self, scope: Scope) -> Iterator[None]:
        """Hold a place in the queue, for uploads and sockets only, so health checks still pass."""
        places = scope["type"] == "websocket" or scope["method"] == "POST"
        if self._queued + places > (most := self._limits.max_queue):
            raise Problem(f"the queue of {most} is full: try again shortly", 429, "queue_full")
        self._queued += places
        try:
            yield
        finally:
            self._queued -= places


class _Client:
    """The two directions of a connection, neither of which may be kept waiting for long."""

    def __init__(self, receive: Receive, send: Send, limits: Limits, uploads: bool) -> None:
        self.status: int | None = None
        self._receive, self._send, self._limits = receive, send, limits
        self._uploading, self._size, self._patience = uploads, 0, limits.idle_timeout

    def check_size(self, size: int) -> None:
        if size > (most := self._limits.max_upload) * 1e6:
            message = f"the request is larger than this server's limit of {most:g} MB"
            raise Problem(message, 413, "request_too_large", "file")

    async def receive(self) -> Message:
        if not self._uploading:
            return await self._receive()
        start = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                message = await self._receive()
        except TimeoutError:
            raise Problem("the upload has stalled", 408, "upload_stalled") from None
        size = len(message.get("body", b""))
        earned = size / SLOWEST_UPLOAD - (time.monotonic() - start)
        self._patience = min(self._patience + earned, self._limits.idle_timeout)
        self._uploading, self._size = message.get("more_body", False), self._size + size
        self.check_size(self._size)
        return message

    async def send(self, message: Message) -> None:
        if message["type"].endswith("http.response.start"):
            self.status = message["status"]
            MutableHeaders(scope=message).update(HEADERS)
        elif message["type"] == "websocket.accept":
            self.status = 101
        try:
            async with asyncio.timeout(self._limits.idle_timeout):
                await self._send(message)
        except TimeoutError:
            raise ClientDisconnect from None


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
