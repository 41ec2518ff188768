"""Files, pipes and bytes to 16 kHz mono blocks."""

import io
import json
import os
import subprocess
import sys
import threading
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from recordings import (
    CODECS,
    FORMATS,
    GARDEN,
    PCM,
    ROOT,
    SPEECH,
    Pipe,
    assert_holds,
    encode,
    lossless,
    read,
    video,
)

from whisperdec.audio.channels.downmix import INVERTED
from whisperdec.audio.source import SAMPLE_RATE, Audio


def test_every_kind_of_source_gives_the_same_samples(tmp_path, monkeypatch):
    data = encode("mp4", "aac")
    assert data.index(b"moov") > data.index(b"mdat")
    path = tmp_path / "misnamed.wav"
    path.write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    after_header = io.BytesIO(b"header" + data)
    after_header.seek(6)
    expected, _ = read(path)
    assert_holds(expected)
    with path.open("rb") as file:
        for source in (str(path), data, bytearray(data), file, after_header, Pipe(data), "-"):
            np.testing.assert_array_equal(read(source)[0], expected)
        assert not file.closed


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[GARDEN.read_bytes()], daemon=True).start()
    np.testing.assert_array_equal(read(pipe)[0], SPEECH)


@pytest.mark.parametrize(("format", "codec"), CODECS)
def test_codec_priming_moves_nothing(format, codec):
    data = encode(format, codec)
    samples, notices = read(data)
    assert_holds(samples)
    assert notices == []
    with Audio(data) as audio:
        assert audio.expected_duration == pytest.approx(len(SPEECH) / SAMPLE_RATE, abs=0.2)


@pytest.mark.parametrize("codec", ["libmp3lame", "g722", "pcm_s64le"])
def test_wav_around_an_unusual_codec(codec):
    samples, notices = read(encode("wav", codec))
    assert_holds(samples, within=0.1)
    assert notices == []


@pytest.mark.parametrize("size", [0x7FFF_F000, 0xFFFF_FFFF])
def test_wav_whose_length_was_never_written(size):
    data = bytearray(lossless(PCM))
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    samples, notices = read(data)
    np.testing.assert_array_equal(samples, SPEECH)
    assert notices == []


def test_flac_whose_length_was_never_written():
    data = bytearray(lossless(PCM, format="FLAC"))
    data[22:26] = bytes(4)
    samples, notices = read(data)
    np.testing.assert_array_equal(samples, SPEECH)
    assert notices == []


def test_mp3_behind_a_large_tag():
    tag = b"ID3\x04\x00\x00" + bytes([2, 0, 0, 0]) + bytes(2 << 21)
    assert_holds(read(tag + encode("mp3", "libmp3lame", id3v2_version="0"))[0])


def test_samples_equal_ffmpegs_own_conversion():
    data = encode("ogg", "libopus")
    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
    with av.open(io.BytesIO(data)) as container:
        frames = [out for f in [*container.decode(), None] for out in resampler.resample(f)]
    expected = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    difference = np.abs(np.rint(read(data)[0] * 32768) - expected)
    assert difference.max() <= 1
    assert difference.mean() < 1e-3


@pytest.mark.skipif(not FORMATS.is_dir(), reason="needs the development recordings")
def test_development_formats():
    speech = soundfile.read(FORMATS / "wav-s16.wav", dtype="float32")[0]
    for line in (FORMATS / "manifest.jsonl").read_text().splitlines():
        entry = json.loads(line)
        path = FORMATS / entry["audio"]
        samples, notices = read(path)
        assert_holds(samples, speech, at=entry.get("offset", 0), within=0.05, gain=0.6)
        assert notices == ([INVERTED] if "inverted" in path.name else [])
        np.testing.assert_array_equal(read(Pipe(path.read_bytes()))[0], samples)


@pytest.mark.parametrize("length", [0, 1, 100])
@pytest.mark.parametrize("format", ["WAV", "AIFF"])
def test_very_short_files(format, length):
    samples, notices = read(lossless(PCM[:length], format=format))
    np.testing.assert_array_equal(samples, SPEECH[:length])
    assert notices == []


@pytest.mark.parametrize("format", ["FLAC", "AU"])
def test_memory_does_not_grow_with_length(tmp_path, format):
    path = tmp_path / "long"
    path.write_bytes(lossless(np.zeros(600 * 8000, np.int16), 8000, format))
    tracemalloc.start()
    with Audio(path) as audio:
        length = sum(map(len, audio.blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 600 * SAMPLE_RATE
    assert peak < 4e6


def test_reading_does_not_import_torch():
    code = (
        "import sys; from whisperdec.audio.source import Audio;"
        "list(Audio(sys.argv[1]).blocks()); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, GARDEN], cwd=ROOT).returncode == 0


def test_tags_need_not_be_utf8():
    data = video(SPEECH, tags=[{"title": "cafe"}]).replace(b"cafe", b"caf\xe9")
    assert_holds(read(data)[0])
