"""A transcript in OpenAI's response formats, whole or as a stream of events."""

import json
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any

import regex
from fastapi.responses import JSONResponse, Response, StreamingResponse

from whisperdec.export.json_file import document
from whisperdec.pipeline.recording.state import Update
from whisperdec.records import Segment
from whisperdec.server.forms import SUBTITLES, Form
from whisperdec.server.problems import problem_of
from whisperdec.tokenizer.languages import LANGUAGES
from whisperdec.transcript import Transcript

Json = dict[str, Any]

_SEGMENT_FIELDS = (
    *("seek", "start", "end", "text", "tokens", "temperature"),
    *("avg_logprob", "compression_ratio", "no_speech_prob"),
)
_OUTER_PUNCTUATION = regex.compile(r"^[\s\p{P}]+|[\s\p{P}--[%#]]+$", regex.VERSION1)


async def reply(updates: AsyncIterator[Update], form: Form, task: str) -> Response:
    if form.stream:
        return await event_stream(_events(updates, form, task))
    (transcript,) = [u.outcome async for u in updates if isinstance(u.outcome, Transcript)]
    if form.response_format in SUBTITLES:
        kind = "text/vtt" if form.response_format == "vtt" else "text/plain"
        return Response(transcript.render(form.response_format), media_type=kind)
    if form.response_format == "text":
        return Response(transcript.text.lstrip() + "\n", media_type="text/plain")
    usage = {"type": "duration", "seconds": math.ceil(transcript.duration)}
    times = _times(transcript.segments, form)
    return JSONResponse(_summary(transcript, form, task) | times | {"usage": usage})


async def event_stream(events: AsyncIterator[Json]) -> Response:
    """A server-sent event stream. It awaits the first event, so an early error sets the status."""
    first = await anext(events)

    async def lines() -> AsyncIterator[str]:
        yield _line(first)
        try:
            async for event in events:
                yield _line(event)
        except Exception as error:
            yield _line({"type": "error", "error": problem_of(error).error})

    return StreamingResponse(
        lines(), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream"
    )


def plain(segments: Sequence[Segment]) -> list[Json]:
    """The segments as whisperdec's own JSON has them."""
    return list(document(Transcript(tuple(segments), None, 0))["segments"])


def languages(code: str | None) -> Json:
    return {"languages": [{"code": code}] if code else []}


async def _events(updates: AsyncIterator[Update], form: Form, task: str) -> AsyncIterator[Json]:
    sent = 0
    async for update in updates:
        for segment in update.segments:
            delta = segment.text if sent else segment.text.lstrip()
            yield {"type": "transcript.text.delta", "delta": delta, **_times([segment], form, sent)}
            sent += 1
        if isinstance(update.outcome, Transcript):
            yield {"type": "transcript.text.done", **_summary(update.outcome, form, task)}


def _summary(transcript: Transcript, form: Form, task: str) -> Json:
    summary: Json = {"text": transcript.text.lstrip()}
    if transcript.notices:
        summary["notices"] = transcript.notices
    if form.response_format != "verbose_json":
        return summary | languages(transcript.language)
    written = "en" if task == "translate" else transcript.language
    return summary | {
        "task": task,
        "language": LANGUAGES.get(written or "", "unknown"),
        "duration": transcript.duration,
        "skipped": document(Transcript((), None, 0, transcript.skipped))["skipped"],
    }


def _times(segments: Sequence[Segment], form: Form, first_id: int = 0) -> Json:
    times: Json = {}
    wanted = form.timestamp_granularities or ["segment"]
    if form.response_format == "verbose_json" and "segment" in wanted:
        times["segments"] = [
            {"id": id} | {name: segment[name] for name in _SEGMENT_FIELDS}
            for id, segment in enumerate(plain(segments), first_id)
        ]
    if "word" in wanted:
        times["words"] = [
            {"word": _bare(word.word), "start": word.start, "end": word.end}
            for segment in segments
            for word in segment.words
        ]
    return times


def _bare(word: str) -> str:
    """The word as OpenAI gives it, with no space or punctuation around it."""
    return _OUTER_PUNCTUATION.sub("", word) or word.strip()


def _line(event: Json) -> str:
    return f"data: {json.dumps(event)}\n\n"
