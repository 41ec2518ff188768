"""Bad input gets a one-line error, and damaged input a notice."""

import io
import random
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
        (lambda path: path.write_bytes(encode("mp4", "aac")[:20_000]), "damaged"),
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


@pytest.mark.parametrize(("format", "codec"), [*CODECS, ("mpegts", "mp2"), ("adts", "aac")])
def test_random_damage_gives_sane_samples_or_an_audio_error(format, codec, capfd):
    rng = random.Random(0)
    whole = encode(format, codec, SPEECH[:SAMPLE_RATE])
    for _ in range(20):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 8)):
            data[rng.randrange(rng.choice([100, len(data)]))] = rng.randrange(256)
        try:
            assert np.isfinite(read(data)[0]).all()
        except AudioError as error:
            assert "\n" not in str(error)
    assert capfd.readouterr() == ("", "")
