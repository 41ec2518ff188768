"""OpenAI's realtime transcription protocol, over one `Live` stream."""

import asyncio
from base64 import b64decode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.status import (
    WS_1008_POLICY_VIOLATION,
    WS_1011_INTERNAL_ERROR,
    WS_1012_SERVICE_RESTART,
)

from whisperdec.caption import Caption, Turn
from whisperdec.pipeline.live.captioning import MOST_WAITING
from whisperdec.pipeline.live.stream import Live
from whisperdec.server.metrics import Metrics
from whisperdec.server.problems import Problem, problem_of
from whisperdec.server.realtime_config import Config
from whisperdec.server.replies import Json, languages
from whisperdec.server.settings import Limits
from whisperdec.server.uploads import check_duration
from whisperdec.server.worker import Worker

SHORTEST_COMMIT = 0.1
PIECE_BYTES = 2**18
"""The most audio to feed at once. One event can hold half an hour."""
MAX_SEPARATORS = 10_000
"""Each value of an event costs a kilobyte if it is wrong, and may take two bytes to send."""
BUFFER, TRANSCRIPTION = "input_audio_buffer", "conversation.item.input_audio_transcription"


class _Event(BaseModel):
    type: str
    event_id: str | None = None
    audio: str | None = None
    session: Json | None = None


class _Item:
    """The audio from `start` seconds on that is not yet committed, and its text so far."""

    def __init__(self, start: float) -> None:
        self.id, self.start = _new_id("item"), start
        self.text, self.speaking = "", False
        self.language: str | None = None


class Session:
    """A realtime session: one task reads events, and another transcribes.

    The reader transcribes too, when it would otherwise have to wait.
    """

    def __init__(self, socket: WebSocket, worker: Worker, limits: Limits, metrics: Metrics) -> None:
        self._socket, self._worker, self._limits, self._metrics = socket, worker, limits, metrics
        self._id, self._config, self._item = _new_id("sess"), Config(), _Item(0.0)
        self._previous_id: str | None = None
        self._received = self._origin = 0.0  # seconds of audio in all, and before `_live` began
        self._working, self._has_audio = asyncio.Lock(), asyncio.Event()
        self._waiting: asyncio.Timeout | None = None
        self._stopping = False
        self._live: Live

    async def run(self) -> None:
        protocols = self._socket.scope["subprotocols"]
        beta = "openai-beta.realtime-v1" in protocols or "openai-beta" in self._socket.headers
        await self._socket.accept("realtime" if "realtime" in protocols else None)
        try:
            self._live = await self._open(self._config)
            await self._describe("created", beta)
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._follow())
                ending, code = await self._read()
                async with self._working:
                    following.cancel()
                    await self._end_turn()
        except* (WebSocketDisconnect, ClientDisconnect):
            code = None
        except* Exception as errors:
            ending, code = problem_of(errors.exceptions[0]), WS_1011_INTERNAL_ERROR
        if code:
            with suppress(WebSocketDisconnect):
                await self._send("error", error=ending.error)
                await self._socket.close(code)

    def stop(self) -> None:
        """Transcribe the audio that has been read, and close."""
        self._stopping = True
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def _read(self) -> tuple[Problem, int | None]:
        """Returns why the server ends the session, and the code to close with."""
        while not self._stopping and (data := await self._receive()) is not None:
            event = None
            try:
                event = _parse(data)
                await self._handler(event)()
            except (Problem, ValueError) as error:
                problem = problem_of(error)
                if problem.error["code"] == "audio_too_long":
                    return problem, WS_1008_POLICY_VIOLATION
                await self._send(
                    "error", error=problem.error | {"event_id": event and event.event_id}
                )
        if self._stopping:
            return Problem("the server is stopping", 503, "shutdown"), WS_1012_SERVICE_RESTART
        message = f"no event came for {self._limits.idle_timeout:g} seconds"
        return Problem(message, code="idle_timeout"), WS_1008_POLICY_VIOLATION

    async def _receive(self) -> bytes | None:
        try:
            async with asyncio.timeout(self._limits.idle_timeout) as self._waiting:
                message = await self._socket.receive()
        except TimeoutError:
            return None
        finally:
            self._waiting = None
        if message["type"] == "websocket.disconnect":
            raise ClientDisconnect
        return message.get("bytes") or (message.get("text") or "").encode()

    def _handler(self, event: _Event) -> Callable[[], Awaitable[None]]:
        match event:
            case _Event(type="input_audio_buffer.append", audio=str(audio)):
                return partial(self._append, audio)
            case _Event(type="input_audio_buffer.commit"):
                return self._commit
            case _Event(type="input_audio_buffer.clear"):
                return self._clear
            case _Event(type="session.update" | "transcription_session.update", session=dict(new)):
                return partial(self._update, new, event.type != "session.update")
        message = (
            f"cannot act on {event.type[:80]!r}: this server takes session.update with a session, "
            f"{BUFFER}.append with audio, {BUFFER}.commit and {BUFFER}.clear"
        )
        raise Problem(message, code="invalid_event", param="type")

    async def _append(self, encoded: str) -> None:
        try:
            audio = b64decode(encoded, validate=True)
        except ValueError:
            raise Problem("audio is not base64", code="invalid_value", param="audio") from None
        format = self._config.format
        for start in range(0, len(audio), PIECE_BYTES):
            pcm = format.pcm(audio[start : start + PIECE_BYTES])
            seconds = len(pcm) / 2 / format.rate
            check_duration(self._received + seconds, self._limits.max_duration)
            self._live.feed.put(pcm)
            self._received += seconds
            self._metrics.audio.inc(seconds)
            self._has_audio.set()
            if self._live.feed.waiting > MOST_WAITING:
                # Meanwhile the socket is not read, so TCP holds the client back.
                async with self._working:
                    await self._work()

    async def _commit(self) -> None:
        async with self._working:
            if not self._has_uncommitted:
                message = f"the buffer holds less than {SHORTEST_COMMIT:g} seconds of audio"
                raise Problem(message, code="input_audio_buffer_commit_empty")
            await self._work(flush=True)
            if self._has_uncommitted:
                await self._complete(self._received)

    async def _clear(self) -> None:
        async with self._working:
            if self._config.turn_detection:  # Turns that have ended are no longer in the buffer.
                await self._work()
            self._live, self._origin = await self._open(self._config), self._received
            self._item = _Item(self._received)
            await self._send(f"{BUFFER}.cleared")

    async def _update(self, session: Json, beta: bool) -> None:
        old, new = self._config, self._config.updated(session)
        async with self._working:
            if (new.format, new.transcription) == (old.format, old.transcription):
                await self._work()
                _set_pause(self._live, new)
            else:
                live = await self._open(new)
                await self._work(flush=True)
                self._live, self._origin = live, self._received
            self._config = new
            await self._describe("updated", beta)

    async def _end_turn(self) -> None:
        await self._work(flush=True)
        if self._item.text:
            await self._complete(self._received)

    @property
    def _has_uncommitted(self) -> bool:
        return round(self._received - self._item.start, 3) >= SHORTEST_COMMIT

    async def _open(self, config: Config) -> Live:
        options = config.transcription.options()
        opening = partial(self._worker.model.open_live, options, config.format.rate)
        _set_pause(live := await self._worker.call(opening), config)
        return live

    async def _follow(self) -> None:
        while await self._has_audio.wait():
            self._has_audio.clear()
            async with self._working:
                if self._live.has_work:
                    await self._work()

    async def _work(self, flush: bool = False) -> None:
        """Transcribe the audio so far. Hold `_working` for this."""
        job = self._worker.start(self._live.steps(flush))
        try:
            async for event in job:
                if isinstance(event, Caption):
                    await self._on_caption(event)
                else:
                    await self._on_turn(event)
        finally:
            job.cancel()

    async def _on_caption(self, caption: Caption) -> None:
        if not caption.confirmed:
            return
        item = self._item
        delta = caption.text if item.text else caption.text.lstrip()
        item.text, item.language = item.text + delta, caption.language
        await self._send(f"{TRANSCRIPTION}.delta", item_id=item.id, content_index=0, delta=delta)
        if self._config.turn_detection and not item.speaking:
            # The detector missed these words, so no turn's end will come to commit them.
            await self._complete(self._origin + caption.end)

    async def _on_turn(self, turn: Turn) -> None:
        time, item = self._origin + turn.time, self._item
        item.speaking = turn.speaking
        if not self._config.turn_detection:
            return
        kind, edge = ("started", "start") if turn.speaking else ("stopped", "end")
        times = {f"audio_{edge}_ms": round(1000 * time)}
        await self._send(f"{BUFFER}.speech_{kind}", item_id=item.id, **times)
        if not turn.speaking:
            await self._complete(time)

    async def _complete(self, until: float) -> None:
        item, self._item = self._item, _Item(until)
        await self._send(f"{BUFFER}.committed", item_id=item.id, previous_item_id=self._previous_id)
        self._previous_id = item.id
        await self._send(
            f"{TRANSCRIPTION}.completed",
            item_id=item.id,
            content_index=0,
            transcript=item.text,
            usage={"type": "duration", "seconds": round(max(until - item.start, 0), 3)},
            **languages(item.language),
        )

    async def _describe(self, happened: str, beta: bool) -> None:
        kind = f"{'transcription_' if beta else ''}session.{happened}"
        await self._send(kind, session=self._config.session(self._id, beta))

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_json({"type": kind, "event_id": _new_id("event"), **fields})


def _parse(data: bytes) -> _Event:
    if sum(map(data.count, b",[{")) > MAX_SEPARATORS:
        message = f"an event may have up to {MAX_SEPARATORS} commas and brackets"
        raise Problem(message, code="invalid_event")
    return _Event.model_validate_json(data)


def _set_pause(live: Live, config: Config) -> None:
    if config.turn_detection:
        live.pause = config.turn_detection.silence_duration_ms / 1000


def _new_id(kind: str) -> str:
    return f"{kind}_{token_hex(12)}"
