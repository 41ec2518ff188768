"""Test recordings built from the samples, so that their words and times are known."""

import json
import re
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

SAMPLES = Path(__file__).parents[1] / "samples"
PROMPTS = Path("/usr/share/asterisk/sounds")
RATE = 16_000


def clip(name):
    return soundfile.read(SAMPLES / f"{name}.wav", dtype="float32")[0]


def foreign(voice, name, length=None):
    """One of Asterisk's telephone prompts, which Debian packages. They are real recordings."""
    if not (path := next(PROMPTS.glob(f"{voice}_*/{name}.g722"), None)):
        pytest.skip(f"needs the package asterisk-core-sounds-{voice}-g722")
    with av.open(path, format="g722") as file:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    return join(samples[: length and length * RATE] / 2**15)


def text(name):
    entries = map(json.loads, (SAMPLES / "manifest.jsonl").read_bytes().splitlines())
    return next(entry["text"] for entry in entries if entry["audio"] == f"{name}.wav")


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def chords(seconds):
    """Plucked triads that change twice a second."""
    rng, time = np.random.default_rng(0), np.arange(RATE // 2) / RATE
    roots = 130 * 2 ** (rng.integers(0, 13, round(seconds * 2)) / 12)
    partials = [(ratio * n, 1 / n) for ratio in (1, 1.26, 1.5) for n in (1, 2, 3)]
    bars = (sum(a * np.sin(2 * np.pi * root * r * time) for r, a in partials) for root in roots)
    return join(*(0.05 * bar * np.exp(-4 * time) for bar in bars))


def join(*parts):
    return np.concatenate(parts).astype(np.float32)


def seconds(samples):
    return len(samples) / RATE


def words(*texts):
    return re.findall(r"\w+", " ".join(texts).casefold())


def said(*names):
    return words(*map(text, names))


def checked(transcript):
    """The transcript, after asserting what must hold of every one."""
    for segment in transcript.segments:
        assert 0 <= segment.start < segment.end <= transcript.duration
        assert segment.text.strip()
        assert "<|" not in segment.text
        if segment.words:
            assert "".join(word.word for word in segment.words) == segment.text
            assert all(segment.start <= w.start <= w.end <= segment.end for w in segment.words)
            assert all(a.end <= b.start for a, b in pairwise(segment.words))
    assert all(a.end <= b.start for a, b in pairwise(transcript.segments))
    assert json.loads(transcript.render("json"))["text"] == transcript.text
    return transcript
