"""Who is served, the limits, and starting and stopping."""

import io
import json
import select
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import av
import openai
import pytest
from servers import (
    KEY,
    MAX_DURATION,
    MAX_UPLOAD,
    TRAIN,
    append,
    client_of,
    long_file,
    pcm,
    refusal,
    reply_on,
    speech,
    transcripts,
)
from speech import RATE, said, silence, words
from starlette.testclient import TestClient
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks.server_process import (
    FORM,
    HOST,
    TRANSCRIPTIONS,
    encoded,
    form,
    serving,
    wait_until,
)
from whisperdec.audio.source import Audio
from whisperdec.server.app import build_app
from whisperdec.server.settings import Limits
from whisperdec.server.worker import Worker

pytest_plugins = ["servers"]


def socket_status(server, host=HOST, path="/v1/realtime", **options):
    """`host` is only what the request says: the connection is always to the test's server."""
    with socket.create_connection((HOST, server.port)) as sock:
        try:
            with connect(f"ws://{host}:{server.port}{path}", sock=sock, **options):
                return 101
        except InvalidStatus as refused:
            assert b'"error"' in refused.response.body
            return refused.response.status_code


def muxed(samples, format, codec, **options):
    with av.open(file := io.BytesIO(), "w", format, options=options) as container:
        stream = container.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def without_a_length(samples):
    """As a recorder writes it, unable to go back to its header."""
    return muxed(samples, "webm", "libopus", live="1")


def with_a_false_length(samples):
    """An MP3 whose header counts only its first 30 frames."""
    count = (data := muxed(samples, "mp3", "mp3")).index(b"Info") + 8
    return data[:count] + (30).to_bytes(4) + data[count + 4 :]


# Starting


def test_help_imports_neither_torch_nor_fastapi():
    command = [sys.executable, "-X", "importtime", "-m", "whisperdec", "serve", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "whisperdec.cli.serve" in imported
    assert not imported & {"torch", "fastapi"}


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--host", "0.0.0.0"], "WHISPERDEC_API_KEY"),
        (["--host", "::"], "WHISPERDEC_API_KEY"),
        (["--host", "0.0.0.0", "--api-key", ""], "the API key must be"),
        (["--max-queue", "0"], "max_queue"),
    ],
)
def test_unsafe_calls_are_refused_before_listening(run, monkeypatch, flags, why):
    monkeypatch.delenv("WHISPERDEC_API_KEY", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    status, _, message = run("serve", *flags)
    assert status == 2
    assert why in message


def test_the_key_is_read_from_the_environment(run, monkeypatch):
    monkeypatch.setenv("WHISPERDEC_API_KEY", "two words")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    assert "without spaces" in run("serve")[2]


def test_a_port_in_use_is_one_line(run, server):
    status, _, message = run("serve", "--port", server.port)
    assert (status, message.count("\n")) == (1, 1)
    assert "already in use" in message


# Who is served


def test_the_key(strict):
    with client_of(strict, api_key="wrong") as client, pytest.raises(openai.AuthenticationError):
        client.audio.transcriptions.create(file=TRAIN, model="whisper-1")
    assert strict.transcribe(TRAIN.read_bytes(), prompt="Never logged.").status == 200
    paths = ["/", "/health", "/metrics", f"/v1/models?key={KEY}"]
    statuses = [strict.ask("GET", path, Authorization="").status for path in paths]
    assert statuses == [200, 200, 401, 401]
    assert refusal(strict.ask("GET", "/metrics", Authorization="Bearer é"))[0] == 401


def test_the_key_on_a_socket(strict):
    assert socket_status(strict) == 401
    assert socket_status(strict, subprotocols=["realtime", "openai-insecure-api-key.no"]) == 401
    assert socket_status(strict, subprotocols=["realtime", f"openai-insecure-api-key.{KEY}"]) == 101
    assert socket_status(strict, additional_headers={"Authorization": f"Bearer {KEY}"}) == 101


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_other_sites_are_refused(server, origin):
    reply = server.ask("POST", TRANSCRIPTIONS, form(TRAIN.read_bytes()), Origin=origin, **FORM)
    assert refusal(reply) == (403, "forbidden_origin")
    assert socket_status(server, origin=origin) == 403
    assert socket_status(server, origin=server.url) == 101


@pytest.mark.parametrize("name", ["rebound.example", "localhost.example", "127.0.0.1.example"])
def test_a_name_that_was_pointed_at_us_is_refused(server, strict, name):
    headers = {"Host": f"{name}:{server.port}", "Origin": f"http://{name}:{server.port}"}
    assert refusal(server.ask("GET", "/v1/models", **headers)) == (403, "forbidden_host")
    assert socket_status(server, name, origin=headers["Origin"]) == 403
    assert strict.ask("GET", "/v1/models", **headers).status == 200


def test_every_name_of_loopback_is_served(server):
    for host in "localhost:8000", "LOCALHOST", "[::1]:8000", "127.0.0.1":
        assert server.ask("GET", "/health", Host=host).json == {"status": "ok"}


def test_a_socket_elsewhere_is_not_found(server):
    assert socket_status(server, path="/v1/other") == 404


# Limits


def test_a_large_upload_is_refused_before_it_is_sent(strict):
    audio = bytes(MAX_UPLOAD * 10**6)
    with strict.begin(form(audio), sent=0) as sock:
        assert refusal(reply_on(sock)) == (413, "request_too_large")
    with client_of(strict) as client, pytest.raises(openai.APIStatusError, match="413"):
        client.audio.transcriptions.create(file=audio * 20, model="whisper-1")


def test_so_is_one_that_states_no_size(strict):
    chunks = iter([form(bytes(MAX_UPLOAD * 2 * 10**6))])
    assert refusal(strict.ask("POST", TRANSCRIPTIONS, chunks, **FORM))[0] == 413


@pytest.mark.parametrize("encode", [encoded, without_a_length, with_a_false_length])
def test_long_audio_is_refused_whatever_its_header_says(strict, encode):
    file = encode(speech(MAX_DURATION + 5))
    with Audio(file) as audio:
        assert ((audio.expected_duration or 0) > MAX_DURATION) == (encode is encoded)
    assert refusal(strict.transcribe(file, stream="true")) == (400, "audio_too_long")


def test_a_small_file_with_a_false_length_is_stopped_at_the_limit(strict):
    file = muxed(silence(MAX_DURATION + 5), "webm", "libopus")
    at = file.index(b"\x44\x89\x88") + 3  # its duration in milliseconds
    file = file[:at] + struct.pack(">d", 2000) + file[at + 8 :]
    assert refusal(strict.transcribe(file)) == (400, "audio_too_long")


def test_audio_of_just_the_limit_is_served(strict):
    reply = strict.transcribe(encoded(silence(MAX_DURATION)))
    assert reply.json["usage"]["seconds"] == MAX_DURATION


def test_a_full_queue_refuses_until_those_who_stall_are_dropped(strict):
    body = form(TRAIN.read_bytes())
    with client_of(strict) as client:
        create = client.audio.transcriptions.create
        with client.realtime.connect() as idle, strict.begin(body, sent=500) as stalled:
            wait_until(lambda: strict.metric("whisperdec_queue") == 2)
            with pytest.raises(openai.RateLimitError) as caught:
                create(file=TRAIN, model="whisper-1")
            assert caught.value.response.headers["Retry-After"] == "1"

            assert refusal(reply_on(stalled)) == (408, "upload_stalled")
            assert idle.recv().type == "session.created"
            assert idle.recv().error.code == "idle_timeout"
            with pytest.raises(ConnectionClosed, match="1008"):
                idle.recv()
        assert words(create(file=TRAIN, model="whisper-1").text) == said("train")


def test_dripping_is_stalling(strict):
    body = form(TRAIN.read_bytes())
    with strict.begin(body, sent=500) as sock:
        for byte in body[500:1000]:
            if select.select([sock], [], [], 0.1)[0]:
                break
            sock.send(bytes([byte]))
        else:
            pytest.fail("it was never dropped")
        assert refusal(reply_on(sock)) == (408, "upload_stalled")


def test_a_file_that_is_slow_to_read_holds_up_nobody(model, monkeypatch):
    reading, released = threading.Event(), threading.Event()

    def blocks(audio, channel=None, real=Audio.blocks):
        for block in real(audio, channel):
            if not block.any():
                reading.set()
                assert released.wait(60)
            yield block

    with closing(Worker(lambda: model)) as worker, ThreadPoolExecutor() as others:
        monkeypatch.setattr(Audio, "blocks", blocks)
        app = build_app(worker, Limits(), None, set())
        with closing(TestClient(app, "http://localhost")) as client:
            post = partial(client.post, TRANSCRIPTIONS, headers=FORM)
            slow = others.submit(post, content=form(encoded(silence(1))))
            assert reading.wait(60)
            quick = post(content=form(TRAIN.read_bytes()))
            released.set()
            assert slow.result().status_code == 200
    assert words(quick.json()["text"]) == said("train")


@pytest.mark.parametrize(
    ("hints", "why"),
    [
        ({"keywords": [0] * 10**6}, "commas and brackets"),
        ({"prompt": "x" * 10**6}, "65536 characters"),
        ({"keywords": ["x" * 99] * 1000}, "65536 characters"),
    ],
)
def test_an_event_cannot_cost_far_more_than_its_size(server, hints, why):
    session = {"audio": {"input": {"transcription": hints}}}
    with connect(f"ws://{HOST}:{server.port}/v1/realtime") as live:
        live.recv()
        live.send(json.dumps({"type": "session.update", "session": session}))
        assert why in json.loads(live.recv())["error"]["message"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_a_full_disk_is_the_servers_fault():
    import resource

    with serving("tiny") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
        # These run out of room as they arrive, as they are copied, and as they are decoded.
        for seconds in 60, 20, 7:
            assert refusal(server.transcribe(long_file(seconds))) == (507, "disk_full")
        assert words(server.transcribe(TRAIN.read_bytes()).json["text"]) == said("train")
        assert server.log.read_text().count("No room for an upload") == 3
        wait_until(lambda: not server.open_files())


# Stopping


def test_sigterm_lets_requests_and_sessions_finish():
    with serving("tiny") as server, client_of(server) as client, client.realtime.connect() as live:
        live.session.update(session={"audio": {"input": {"turn_detection": None}}})
        append(live, pcm("train"))
        wait_until(lambda: server.metric("whisperdec_audio_seconds_total") > 3.1 - 0.05)
        with server.begin(form(long_file(60))) as upload:
            wait_until(lambda: server.metric("whisperdec_queue") == 2)
            server.process.terminate()
            assert reply_on(upload).json["usage"]["seconds"] == 60

        events = []
        with pytest.raises(ConnectionClosed, match="1012"):
            events.extend(live)
        assert words(*transcripts(events)) == said("train")
        assert events[-1].error.code == "shutdown"
        assert server.process.wait(60) == 0
        assert server.log.read_text().count("\n") == 1
