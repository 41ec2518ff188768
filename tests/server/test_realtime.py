"""Realtime transcription, through OpenAI's own client."""

import io
import socket
from base64 import b64encode

import pytest
import soundfile
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from servers import MAX_DURATION, append, at_rate, client_of, pcm, transcripts
from speech import clip, said, seconds, words
from websockets.exceptions import ConnectionClosed

from benchmarks.server_process import wait_until

pytest_plugins = ["servers"]

EVENT = TypeAdapter(RealtimeServerEvent)


@pytest.fixture
def live(client):
    with client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        assert until(connection, "session.created")[0].session.type == "transcription"
        yield connection


def until(connection, ending):
    """The events up to one whose type has that ending, each checked against the client's types."""
    events = []
    while not (events and events[-1].type.endswith(ending)):
        events.append(EVENT.validate_json(connection.recv_bytes()))
        assert events[-1].type != "error" or ending == "error", events[-1]
    return events


def configure(connection, **parts):
    connection.session.update(session={"type": "transcription", "audio": {"input": parts}})
    return until(connection, "session.updated")[-1].session.audio.input


def committed(connection):
    connection.input_audio_buffer.commit()
    return until(connection, "completed")


def test_pauses_end_turns(live):
    detection = {"type": "server_vad", "threshold": 0.5, "silence_duration_ms": 800}
    assert configure(live, turn_detection=detection).turn_detection.silence_duration_ms == 800
    append(live, pcm(1, "train", 2, "weather", 2))
    previous, start = None, 1
    for name in "train", "weather":
        began, *deltas, stopped, commit, done = turn = until(live, "completed")
        assert {event.item_id for event in turn} == {began.item_id} != {previous}
        assert commit.previous_item_id == previous
        assert "".join(event.delta for event in deltas) == done.transcript
        assert words(done.transcript) == said(name)
        end = start + seconds(clip(name))
        assert began.audio_start_ms / 1000 == pytest.approx(start, abs=0.5)
        assert stopped.audio_end_ms / 1000 == pytest.approx(end, abs=0.7)
        previous, start = began.item_id, end + 2


def test_without_detection_only_a_commit_ends_an_item(live):
    configure(live, turn_detection=None, transcription={"model": "whisper-1", "language": "en"})
    append(live, pcm("train", 2, "weather"))
    events = committed(live)
    assert not [event for event in events if "speech_" in event.type]
    assert words(events[-1].transcript) == said("train", "weather")
    assert events[-1].usage.seconds == pytest.approx(9.9, abs=0.1)
    live.input_audio_buffer.commit()
    assert until(live, "error")[0].error.code == "input_audio_buffer_commit_empty"


def test_a_commit_ends_a_turn_early_and_clear_keeps_the_clock(live):
    append(live, pcm("weather")[:96_000])
    live.input_audio_buffer.clear()
    cleared = until(live, "cleared")
    append(live, pcm("train"))
    events = committed(live)
    assert words(*transcripts([*cleared, *events])) == said("train")
    assert events[0].audio_start_ms == pytest.approx(2000, abs=500)
    assert events[0].item_id != cleared[0].item_id


@pytest.mark.parametrize(("kind", "law"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_g711(live, kind, law):
    soundfile.write(file := io.BytesIO(), at_rate(8000, "train"), 8000, law, format="RAW")
    assert configure(live, format={"type": kind}).format.type == kind
    append(live, file.getvalue(), size=160)
    assert words(committed(live)[-1].transcript) == said("train")


def test_new_settings_lose_no_audio(live):
    configure(live, turn_detection=None)
    append(live, pcm("train"))
    configure(live, transcription={"languages": ["en", "de"], "keywords": ["rain"]})
    append(live, pcm("weather"))
    assert words(committed(live)[-1].transcript) == said("train", "weather")


def test_the_beta_protocol(server):
    # That client always turns a base URL into wss.
    client = client_of(server, websocket_base_url=server.url.replace("http", "ws") + "/v1")
    with client, client.beta.realtime.connect(model="whisper-1") as live:
        assert live.recv().type == "transcription_session.created"
        session = {"input_audio_format": "pcm16", "input_audio_transcription": {"language": "en"}}
        live.transcription_session.update(session=session)
        updated = live.recv()
        assert updated.type == "transcription_session.updated"
        assert updated.session.input_audio_transcription.language == "en"
        append(live, pcm("train", 1))
        assert words(until(live, "completed")[-1].transcript) == said("train")


def test_errors_are_events_and_the_session_goes_on(live):
    def update(**parts):
        return {"type": "session.update", "session": {"audio": {"input": parts}}}

    for event, why in [
        ({"type": "response.create"}, "cannot act on 'response.create'"),
        ({"type": "input_audio_buffer.append"}, "append with audio"),
        ({"type": "input_audio_buffer.append", "audio": "né!"}, "not base64"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "'transcription'"),
        ({"type": "session.update", "session": {"include": ["logprobs"]}}, "cannot be honoured"),
        ({"type": "session.update", "session": {"input_audio_format": "mp3"}}, "g711_ulaw"),
        (update(format={"type": "audio/pcm", "rate": 16_000}), "24000"),
        (update(turn_detection={"type": "semantic_vad"}), "'server_vad'"),
        (update(turn_detection={"threshold": 0.9}), "fixed at 0.5"),
        (update(noise_reduction={"type": "far_field"}), "as it is"),
        (update(transcription={"language": "englsh"}), "did you mean"),
    ]:
        live.send(event | {"event_id": "mine"})
        (reply,) = until(live, "error")
        assert (why in reply.error.message, reply.error.event_id) == (True, "mine"), reply
    for text in "{", "[]", b"\xff":
        live.send_raw(text)
        assert until(live, "error")[0].error.type == "invalid_request_error"
    append(live, pcm("train"))
    assert words(committed(live)[-1].transcript) == said("train")


def test_a_fast_client_is_held_back_and_loses_nothing(live, server):
    before = server.metric("whisperdec_audio_seconds_total")
    audio = pcm("train", 1) + bytes(150 * 48_000) + pcm("weather", 1)
    live.input_audio_buffer.append(audio=b64encode(audio).decode())
    live.send({"type": "marker"})
    # The marker is not read until the audio before it is nearly done.
    assert words(*transcripts(until(live, "error"))) == said("train")
    assert words(until(live, "completed")[-1].transcript) == said("weather")
    taken = server.metric("whisperdec_audio_seconds_total") - before
    assert taken == pytest.approx(len(audio) / 48_000)


def test_a_client_that_vanishes_frees_its_slot(live, server):
    before = server.metric("whisperdec_audio_seconds_total")
    append(live, pcm("garden") * 17, size=10**7)
    until(live, "delta")
    live._connection.socket.shutdown(socket.SHUT_RDWR)
    wait_until(server.is_idle)
    assert server.metric("whisperdec_audio_seconds_total") - before < 190


def test_a_session_has_the_limit_on_duration(strict):
    with client_of(strict) as client, client.realtime.connect() as live:
        append(live, pcm(MAX_DURATION + 1), size=10**7)
        assert until(live, "error")[-1].error.code == "audio_too_long"
        with pytest.raises(ConnectionClosed, match="1008"):
            live.recv()
