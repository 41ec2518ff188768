"""Servers on loopback for the tests to share. PYTEST_DONT_REWRITE: it is imported first."""

import http.client
from base64 import b64encode
from contextlib import ExitStack

import numpy as np
import openai
import pytest
from speech import RATE, SAMPLES, clip, join, silence

from benchmarks.server_process import Reply, encoded, serving, wait_until
from whisperdec.audio.chunks import Chunk
from whisperdec.audio.resample import resample

KEY = "correct-horse"
TRAIN, GARDEN = SAMPLES / "train.wav", SAMPLES / "garden.wav"
MAX_UPLOAD, MAX_DURATION, MAX_QUEUE = 1, 20, 2


def speech(seconds):
    """Pauses keep the model from looping on the repeats, which would take retries."""
    return np.resize(join(clip("garden"), silence(10)), seconds * RATE)


def long_file(seconds=1200):
    return encoded(speech(seconds))


def client_of(server, **options):
    defaults = {"api_key": server.key or "unused", "max_retries": 0}
    return openai.OpenAI(base_url=f"{server.url}/v1", **defaults | options)


def reply_on(socket):
    """The reply to a request made with `Server.begin`."""
    response = http.client.HTTPResponse(socket)
    response.begin()
    return Reply(response.status, response.headers, response.read())


def refusal(reply):
    """The status and the code, once the error is known to have OpenAI's shape."""
    (error,) = reply.json.values()
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["message"]
    return reply.status, error["code"]


def at_rate(rate, *parts):
    """Samples by name and pauses in seconds, one after the other."""
    samples = join(*(clip(part) if isinstance(part, str) else silence(part) for part in parts))
    return np.concatenate(list(resample([Chunk(samples[None], RATE)], rate))).clip(-1, 1)


def pcm(*parts):
    return (at_rate(24_000, *parts) * 32767).astype("<i2").tobytes()


def append(connection, audio, size=4801):
    """The size is odd, so events end in mid-sample."""
    for start in range(0, len(audio), size):
        connection.input_audio_buffer.append(audio=b64encode(audio[start : start + size]).decode())


def transcripts(events):
    return [event.transcript for event in events if event.type.endswith(".completed")]


@pytest.fixture(scope="session")
def _started():
    """Starts each server when it is first asked for."""
    limits = ["--max-upload", MAX_UPLOAD, "--max-duration", MAX_DURATION, "--max-queue", MAX_QUEUE]
    running = {}

    def start(key):
        if key not in running:
            flags = [*limits, "--idle-timeout", 2] if key else []
            running[key] = stack.enter_context(serving("tiny", "--device", "cpu", *flags, key=key))
        return running[key]

    with ExitStack() as stack:
        yield start


def _left_clean(server):
    yield server
    wait_until(lambda: server.is_idle() and not server.open_files())
    # So no transcript, prompt, key or traceback is ever there.
    assert server.log.read_text().splitlines() == [f"whisperdec: listening on {server.url}"]


@pytest.fixture
def server(_started):
    """With the defaults. Each test must leave it idle, with no upload open and nothing logged."""
    yield from _left_clean(_started(None))


@pytest.fixture
def strict(_started):
    """The same with a key and low limits."""
    yield from _left_clean(_started(KEY))


@pytest.fixture
def client(server):
    with client_of(server) as opened:
        yield opened
