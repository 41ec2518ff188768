"""Bad input gets a one-line error, and damaged input a notice."""

import io
import random
import re
from pathlib import Path

import av
import numpy as np
import pytest
from recordings import (
    CODECS,
    GARDEN,
    PCM,
    SPEECH,
    assert_holds,
    encode,
    lossless,
    packets,
    read,
    video,
)

from whisperdec.audio.chunks import CUT_SHORT, DAMAGED
from whisperdec.audio.readers.framing import CLUSTER
from whisperdec.audio.readers.truncation import ASF_PROPERTIES
from whisperdec.audio.source import SAMPLE_RATE, Audio
from whisperdec.errors import AudioError, OptionError


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.append(SPEECH, np.nan), "NaN"),
        (np.append(SPEECH, -np.inf), "infinity"),
        (PCM.astype(np.float32), "int16 scale"),
        (PCM.astype(np.int64), "range of int64"),
        (SPEECH.astype(np.complex64), "not complex64"),
        (np.zeros((2, 2, 100)), "more axes"),
        (np.zeros((80, 3000)), "80 channels"),
        ([0.0, 0.1], "expected a path"),
        (io.StringIO("text"), "open as text"),
    ],
)
def test_bad_objects_are_refused_at_once(source, cause):
    with pytest.raises(AudioError, match=cause):
        Audio(source)


@pytest.mark.parametrize(
    ("source", "rate"), [(GARDEN, 16_000), (SPEECH, 0), (SPEECH, 16), (SPEECH, "16000")]
)
def test_bad_sample_rate(source, rate):
    with pytest.raises(OptionError, match="sample_rate"):
        Audio(source, rate)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (Path.mkdir, "directory"),
        (Path.touch, "empty"),
        (lambda path: path.write_bytes(random.Random(0).randbytes(50_000)), "known format"),
        (lambda path: path.write_bytes(lossless(PCM)[:30]), "damaged"),
        (lambda path: path.write_bytes(encode("mp4", "aac")[:20_000]), "MP4 index"),
        (lambda path: path.write_bytes(video()), "no audio track"),
        (lambda path: path.write_bytes(lossless(PCM, rate=1)), "1 Hz"),
        (lambda path: path.write_bytes(lossless(PCM, 2_000_000, "AU")), "2000000 Hz"),
        (lambda path: path.write_bytes(lossless(np.zeros((9, 200)))), "200 channels"),
    ],
)
def test_bad_files_get_one_line_at_once(tmp_path, capfd, make, cause):
    make(path := tmp_path / "talk.mp3")
    with pytest.raises(AudioError, match=rf"^cannot read .*talk\.mp3: .*{cause}.*\Z"):
        Audio(path)
    assert capfd.readouterr() == ("", "")


def test_float_file_at_int16_scale():
    with pytest.raises(AudioError, match="int16 scale"):
        read(lossless(PCM.astype(np.float32), subtype="FLOAT"))


def test_nan_in_a_file_is_silenced():
    samples, notices = read(lossless(np.append(SPEECH, np.nan), subtype="FLOAT"))
    np.testing.assert_array_equal(samples, np.append(SPEECH, 0))
    assert notices == [DAMAGED]


@pytest.mark.parametrize(("format", "codec"), CODECS)
def test_truncated_file_keeps_its_start(format, codec, tmp_path, capfd):
    data = encode(format, codec)
    if format == "mp4":  # Only a file on disk can have its index moved to the front.
        options = {"movflags": "faststart"}
        with av.open(tmp_path / "a.mp4", "w", container_options=options) as container:
            stream = container.add_stream(codec, rate=SAMPLE_RATE, layout="mono")
            container.mux(packets(stream, SPEECH))
        data = (tmp_path / "a.mp4").read_bytes()
    samples, notices = read(data[: len(data) // 2])
    assert_holds(samples, SPEECH[: 4 * SAMPLE_RATE])
    assert notices == [CUT_SHORT]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("format", "codec"), [("flac", "flac"), ("ogg", "libopus")])
def test_audio_after_damage_stays_in_place(format, codec):
    data = bytearray(encode(format, codec))
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    samples, notices = read(data)
    assert_holds(samples, SPEECH[: 4 * SAMPLE_RATE])
    assert_holds(samples, SPEECH[8 * SAMPLE_RATE :], at=8, within=0.1)
    assert notices


@pytest.mark.parametrize("page", [2, -2], ids=["first", "last but one"])
def test_lost_ogg_page_is_reported(page):
    data = bytearray(encode("ogg", "libopus"))
    data[[match.start() for match in re.finditer(b"OggS", data)][page] + 100] ^= 1
    samples, notices = read(data)
    assert len(samples) > 9 * SAMPLE_RATE
    assert DAMAGED in notices


@pytest.mark.parametrize(("format", "codec"), [("ogg", "libopus"), ("webm", "libopus")])
def test_tag_after_the_end_is_no_damage(format, codec):
    assert read(encode(format, codec, SPEECH[:SAMPLE_RATE]) + b"TAG" + bytes(125))[1] == []


@pytest.mark.parametrize(("offset", "length"), [(1, 1), (10, 500)], ids=["mark", "blocks"])
def test_lost_start_of_a_matroska_file_is_reported(offset, length):
    data = bytearray(encode("webm", "libopus"))
    start = data.index(CLUSTER) + offset
    data[start : start + length] = bytes(length)
    samples, notices = read(data)
    assert len(samples) > 5 * SAMPLE_RATE
    assert notices == [DAMAGED]


@pytest.mark.parametrize(
    "make",
    [lambda: encode("webm", "libopus", live="1"), lambda: encode("asf", "mp2")],
    ids=["live webm", "asf"],
)
def test_truncation_is_found_without_ffmpegs_duration(make):
    data = make()
    assert read(data)[1] == []
    samples, notices = read(data[: len(data) // 2])
    assert_holds(samples, SPEECH[: 4 * SAMPLE_RATE], within=0.1)
    assert notices == [CUT_SHORT]


@pytest.mark.parametrize(
    "make",
    [
        lambda: lossless(PCM[:6000], format="AIFF").replace(b"SSND", b"S\xf8ND"),
        lambda: encode("asf", "mp2").replace(ASF_PROPERTIES, bytes(16)),
    ],
    ids=["by its duration", "by its size"],
)
def test_file_that_promises_audio_and_gives_none(make):
    data = make()
    with pytest.raises(AudioError, match="none of its audio"):
        read(data)


def test_size_beyond_any_disk_is_damage(capfd):
    data = bytearray(encode("caf", "alac"))
    data[data.index(b"data") + 4] = 0x7F
    with pytest.raises(AudioError, match="damaged"):
        read(data)
    assert capfd.readouterr() == ("", "")


def test_one_wild_float_is_damage_and_not_a_scale():
    samples, notices = read(lossless(np.append(SPEECH, 1024), subtype="FLOAT"))
    np.testing.assert_array_equal(samples, np.append(SPEECH, 0))
    assert notices == [DAMAGED]


def test_script_cannot_generate_hours_of_sound(monkeypatch):
    monkeypatch.setattr("whisperdec.audio.source.FREE_SECONDS", 5)
    script = b"-SE\ntone: 200+10/20\noff: -\nNOW tone\n+23:00:00 off\n"
    with pytest.raises(AudioError, match="far more audio"):
        read(script)
