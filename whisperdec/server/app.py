"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from importlib.resources.abc import Traversable
from pathlib import Path

from fastapi import FastAPI, Request, Response, WebSocket
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from whisperdec.pipeline.recording.state import Update
from whisperdec.server import page, replies, uploads
from whisperdec.server.forms import MAX_FIELD_BYTES, Form
from whisperdec.server.guard import Guard
from whisperdec.server.metrics import Metrics
from whisperdec.server.problems import Problem, problem_of
from whisperdec.server.realtime import Session
from whisperdec.server.replies import Json
from whisperdec.server.settings import Limits
from whisperdec.server.worker import Task, Worker
from whisperdec.transcript import Transcript


def build_app(worker: Worker, limits: Limits, key: str | None, sessions: set[Session]) -> FastAPI:
    """Build the app. It keeps `sessions` up to date with the open realtime sessions."""
    metrics, started = Metrics(worker.loop), int(time.time())
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(Guard, key, {"/health", *page.FILES}, limits, metrics)
    app.add_exception_handler(HTTPException, _refuse)

    async def transcribing(
        request: Request, task: str, words: bool = False
    ) -> tuple[AsyncIterator[Update], Form]:
        async with request.form(max_files=1, max_part_size=MAX_FIELD_BYTES) as data:
            form = Form.of(data)
            words |= form.needs_words
            options = form.options(task=task, temperature=form.temperature, words=words)
            over = request.state.over = asyncio.create_task(_until_over(request))
            steps = uploads.updates(
                worker.model, form.file.file, options, limits.max_duration, over.done
            )
            await run_in_threadpool(next, steps)
        job = worker.start(steps)
        over.add_done_callback(lambda _: job.cancel())
        return counted(job), form

    async def counted(job: Task[Update]) -> AsyncIterator[Update]:
        async for update in job:
            if isinstance(update.outcome, Transcript):
                metrics.audio.inc(update.outcome.duration)
            yield update

    @app.post("/v1/audio/transcriptions")
    async def transcriptions(request: Request) -> Response:
        updates, form = await transcribing(request, "transcribe")
        return await replies.reply(updates, form, "transcribe")

    @app.post("/v1/audio/translations")
    async def translations(request: Request) -> Response:
        updates, form = await transcribing(request, "translate")
        return await replies.reply(updates, form, "translate")

    @app.post("/page/transcript")
    async def page_transcript(request: Request) -> Response:
        updates, _ = await transcribing(request, "transcribe", words=True)
        return await replies.event_stream(page.events(updates))

    @app.websocket("/v1/realtime")
    async def realtime(socket: WebSocket) -> None:
        sessions.add(session := Session(socket, worker, limits, metrics))
        try:
            await session.run()
        finally:
            sessions.remove(session)

    @app.websocket("/{path:path}")
    async def no_socket(socket: WebSocket) -> None:
        raise Problem("the only WebSocket is at /v1/realtime", 404)

    @app.get("/v1/models")
    async def models() -> Json:
        # Only the last part of the name, since the rest may be a path on this machine.
        names = dict.fromkeys([Path(worker.model.name).name, "whisper-1"])
        return {"object": "list", "data": [await model(name) for name in names]}

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Json:
        return {"id": name, "object": "model", "created": started, "owned_by": "whisperdec"}

    @app.get("/health")
    async def health() -> Json:
        if not worker.alive:
            raise Problem("the model's thread has stopped", 503)
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    for path, (file, kind) in page.FILES.items():
        app.add_route(path, partial(_send_file, file, kind))
    return app


async def _until_over(request: Request) -> None:
    """Wait until the client leaves or the reply is complete. ASGI calls both a disconnect."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _send_file(file: Traversable, kind: str, request: Request) -> Response:
    return Response(file.read_bytes(), media_type=kind)


async def _refuse(request: Request, error: Exception) -> Response:
    return problem_of(error).response()
