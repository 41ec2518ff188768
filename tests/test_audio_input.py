"""Files, pipes and arrays to 16 kHz mono blocks."""

import io
import json
import os
import random
import subprocess
import sys
import threading
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import torch

from whisperdec.audio.chunks import CUT_SHORT, DAMAGED
from whisperdec.audio.clock import GAPS, JUMPS, MAX_GAP, Clock
from whisperdec.audio.downmix import INVERTED
from whisperdec.audio.source import SAMPLE_RATE, Audio
from whisperdec.errors import AudioError, OptionError

ROOT = Path(__file__).parents[1]
GARDEN = ROOT / "samples" / "garden.wav"
FORMATS = ROOT.parent / "shared" / "speech" / "formats"
SPEECH = soundfile.read(GARDEN, dtype="float32")[0]
PCM = soundfile.read(GARDEN, dtype="int16")[0]
TONE = 0.3 * np.sin(np.arange(len(SPEECH), dtype=np.float32) / 5)

CODECS = [
    ("ogg", "libopus"),
    ("webm", "libopus"),
    ("mp3", "libmp3lame"),
    ("mp4", "aac"),
    ("matroska", "flac"),
    ("flac", "flac"),
    ("wav", "pcm_s16le"),
    ("aiff", "pcm_s16be"),
]


class Pipe:
    """A stream that can only be read, and only a little at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def read(self, size):
        return self._data.read(min(size, 999))


def read(source, sample_rate=None):
    with Audio(source, sample_rate) as audio:
        blocks = list(audio.blocks())
    assert all(b.dtype == np.float32 and b.ndim == 1 for b in blocks)
    assert all(0 < len(b) < 10 * SAMPLE_RATE for b in blocks)
    return np.concatenate([np.zeros(0, np.float32), *blocks]), audio.notices


def at_rate(samples, rate):
    length = len(samples) * rate // SAMPLE_RATE
    return (np.fft.irfft(np.fft.rfft(samples), length) * rate / SAMPLE_RATE).astype(np.float32)


def lossless(samples, rate=SAMPLE_RATE, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format, subtype=subtype)
    return file.getvalue()


def packets(stream, samples, layout="mono"):
    frame = av.AudioFrame.from_ndarray(np.atleast_2d(samples), format="fltp", layout=layout)
    frame.sample_rate, frame.pts, frame.time_base = stream.rate, 0, Fraction(1, stream.rate)
    return stream.encode(frame) + stream.encode(None)


def encode(format, codec, samples=SPEECH, rate=SAMPLE_RATE, layout="mono", retime=None, **options):
    """`retime` gives a packet its new time from its old one, in seconds, or None to drop it."""
    file = io.BytesIO()
    with av.open(file, "w", format=format, container_options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        for packet in packets(stream, samples, layout):
            if retime:
                if (time := retime(float(packet.pts * packet.time_base))) is None:
                    continue
                packet.pts = packet.dts = round(time / packet.time_base)
            container.mux(packet)
    return file.getvalue()


def video(*tracks, default=None, delay=0):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        picture = container.add_stream("mpeg4", rate=1, width=16, height=16)
        streams = [container.add_stream("flac", rate=SAMPLE_RATE, layout="mono") for _ in tracks]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default
        black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
        container.mux(picture.encode(black) + picture.encode(None))
        for stream, samples in zip(streams, tracks, strict=True):
            for packet in packets(stream, samples):
                packet.pts = packet.dts = packet.pts + round(delay / packet.time_base)
                container.mux(packet)
    return file.getvalue()


def assert_holds(samples, speech=SPEECH, at=0.0, within=0.0, gain=0.9):
    """`speech` is in `samples` at the time `at`, with its polarity and about its level."""
    size = 1 << (len(samples) + len(speech)).bit_length()
    match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(speech, size).conj())
    lag = (match.argmax() + size // 2) % size - size // 2
    assert lag / SAMPLE_RATE == pytest.approx(at, abs=within + 1e-6)
    assert gain < match.max() / np.square(speech).sum() < 1.1


# Sources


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


@pytest.mark.parametrize("size", [0, 0x7FFF_F000, 0xFFFF_FFFF])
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


# The player's clock


def test_default_track_is_read():
    np.testing.assert_allclose(read(video(TONE, SPEECH, default=1))[0], SPEECH, atol=1e-4)
    np.testing.assert_allclose(read(video(SPEECH, TONE))[0], SPEECH, atol=1e-4)


def test_late_track_starts_with_silence():
    samples, notices = read(video(SPEECH, delay=5))
    assert_holds(samples, at=5)
    assert notices == []


def test_hole_counts_as_silence():
    whole, _ = read(encode("mpegts", "mp2"))
    data = encode("mpegts", "mp2", retime=lambda t: None if 4 < t < 7 else t, max_delay="0")
    samples, notices = read(data)
    assert not samples[round(4.2 * SAMPLE_RATE) : round(6.8 * SAMPLE_RATE)].any()
    np.testing.assert_allclose(samples[8 * SAMPLE_RATE :], whole[8 * SAMPLE_RATE :], atol=1e-3)
    assert notices == [GAPS]


def test_jitter_changes_no_sample():
    rng = random.Random(0)
    steady, _ = read(encode("matroska", "flac"))
    samples, notices = read(encode("matroska", "flac", retime=lambda t: t + rng.uniform(0, 0.06)))
    np.testing.assert_array_equal(samples, steady)
    assert notices == []


def test_wild_jump_makes_no_silence():
    samples, notices = read(encode("matroska", "flac", retime=lambda t: t + 36_000 * (t > 5)))
    np.testing.assert_allclose(samples, SPEECH, atol=1e-4)
    assert notices == [JUMPS]


def silence_for(times):
    clock = Clock(0, lambda notice: None)
    return sum(map(clock.place, times, [0.02] * len(times), [*times[1:], None]))


@pytest.mark.parametrize("stray", [-500, -3, 3, 500, 1e6])
def test_one_stray_timestamp_is_ignored(stray):
    assert silence_for([0.02 * i + stray * (i == 50) for i in range(100)]) == 0


def test_many_gaps_cannot_add_up_to_hours():
    assert silence_for([1000.0 * i for i in range(100)]) < 1.1 * MAX_GAP


def test_sparse_packets_of_a_quiet_call_keep_their_times():
    assert silence_for([0.4 * i for i in range(10_001)]) == pytest.approx(3800)


def test_gaps_are_found_after_the_clock_restarts():
    assert silence_for([0.02 * i for i in [*range(1000), *range(50), *range(100, 150)]]) == (
        pytest.approx(1)
    )


@pytest.mark.parametrize(("format", "codec"), [("adts", "aac"), ("mp2", "mp2"), ("mpegts", "mp2")])
def test_rate_and_layout_change_mid_stream(format, codec):
    first, second = np.split(SPEECH[: 10 * SAMPLE_RATE], 2)
    stereo = np.stack([at_rate(second, 48_000)] * 2)
    samples, _ = read(
        encode(format, codec, first) + encode(format, codec, stereo, 48_000, "stereo")
    )
    assert_holds(samples, first, within=0.1)
    assert_holds(samples, second, at=5, within=0.25)


# Channels


@pytest.mark.parametrize(
    "gains", [(1, 1), (1, -1), (0, 1), (1, 0), (0, 0, 1, 0, 0, 0), (0, 1, -1, 1)], ids=str
)
def test_channels_mix_to_the_level_of_mono(gains):
    samples, notices = read(lossless(np.outer(SPEECH, gains), subtype="FLOAT"))
    np.testing.assert_allclose(samples, SPEECH, atol=1e-6)
    assert notices == ([INVERTED] if -1 in gains else [])


def test_eight_planar_channels():
    channels = np.outer(np.eye(8, dtype=np.float32)[2], SPEECH)
    assert_holds(read(encode("mp4", "aac", channels, layout="7.1"))[0])


def test_unrelated_channels_are_averaged():
    samples, notices = read(np.stack([SPEECH, TONE]))
    np.testing.assert_allclose(samples, (SPEECH + TONE) / 2, atol=1e-6)
    assert notices == []


def test_channel_that_comes_alive_makes_no_click():
    late = np.where(np.arange(len(TONE)) < 6 * SAMPLE_RATE, 0, TONE)
    hum = 0.5 * np.cos(np.arange(len(TONE)) * 2 * np.pi / 320)
    samples, _ = read(np.stack([hum, late]))
    assert np.abs(np.diff(samples[: 5 * SAMPLE_RATE])).max() < 0.02


# Arrays


@pytest.mark.parametrize(
    ("array", "tolerance"),
    [
        (PCM, 0),
        (PCM.astype(">i2"), 0),
        (PCM.astype(np.int32) << 16, 0),
        (((PCM >> 8) + 128).astype(np.uint8), 2**-7),
        (SPEECH, 0),
        (SPEECH.astype(np.float64), 0),
        (SPEECH.astype(np.float16), 2**-11),
        (SPEECH[::-1].copy()[::-1], 0),
        (torch.tensor(PCM), 0),
        (torch.tensor(SPEECH).bfloat16(), 2**-8),
        (torch.tensor(SPEECH, requires_grad=True)[None, None], 0),
    ],
)
def test_array_types(array, tolerance):
    np.testing.assert_allclose(read(array)[0], SPEECH, atol=tolerance, rtol=0)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("shape", [(-1, 2), (2, -1), (-1, 1), (1, -1)], ids=str)
def test_array_shapes_and_rates(shape, rate):
    mono = at_rate(SPEECH, rate)
    array = np.stack([mono] * max(shape), axis=shape.index(max(shape)))
    before = array.copy()
    samples, _ = read(array, rate)
    assert_holds(samples)
    assert len(samples) == pytest.approx(len(SPEECH), abs=2)
    np.testing.assert_array_equal(array, before)


def test_blocks_share_no_memory_with_the_array():
    with Audio(SPEECH) as audio:
        assert not np.shares_memory(next(audio.blocks()), SPEECH)


@pytest.mark.parametrize("shape", [(0,), (0, 2), (2, 0)], ids=str)
def test_empty_array(shape):
    assert list(Audio(np.zeros(shape)).blocks()) == []


# Bad input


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


# Only what was named is read


@pytest.mark.parametrize("name", ["file:a.wav", "concat:a.wav|a.wav", "cache:a.wav"])
def test_path_is_never_a_protocol(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.wav").write_bytes(lossless(TONE))
    with pytest.raises(AudioError, match="No such file"):
        Audio(name)
    Path(name).write_bytes(encode("mp3", "libmp3lame"))
    assert_holds(read(name)[0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlist_opens_no_other_file(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.ts").write_bytes(encode("mpegts", "mp2"))
    Path(name).write_text(text)
    with av.open(name) as unguarded:
        assert unguarded.streams.audio
    for source in (name, text.encode()):
        with pytest.raises(AudioError):
            read(source)
