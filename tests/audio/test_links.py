"""Files that were joined, and headers that state too little."""

import random
import struct

import numpy as np
import pytest
from recordings import PCM, SPEECH, assert_holds, at_rate, encode, lossless, read

from whisperdec.audio.chunks import CUT_SHORT, DAMAGED
from whisperdec.audio.readers import framing
from whisperdec.audio.readers.files import read_at
from whisperdec.audio.readers.riff import UNDERSTATED
from whisperdec.audio.source import SAMPLE_RATE, Audio

FIRST, SECOND = np.split(SPEECH[: 10 * SAMPLE_RATE], 2)
PICTURE = random.Random(0).randbytes(60_000)
ID3V1 = b"TAG" + b"A title".ljust(124, b"\0") + b"\xff"


def id3v2(body):
    return b"ID3\x03\x00\x00" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


def ape(body):
    header, footer = (
        b"APETAGEX" + struct.pack("<4I8x", 2000, len(body) + 32, 1, flags)
        for flags in (0xA000_0000, 0x8000_0000)
    )
    return header + body + footer


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def stored(samples, format, subtype=None, rate=SAMPLE_RATE, channels=1):
    return lossless(np.stack([at_rate(samples, rate)] * channels, 1), rate, format, subtype)


@pytest.mark.parametrize("change", [{}, {"channels": 2}, {"rate": 48_000}], ids=str)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("OGG", "VORBIS"), ("OGG", "VORBIS")),
        (("OGG", "OPUS"), ("OGG", "OPUS")),
        (("OGG", "VORBIS"), ("OGG", "OPUS")),
        (("FLAC",), ("FLAC",)),
        (("WAV",), ("WAV",)),
        (("AIFF",), ("AIFF",)),
    ],
    ids=lambda kind: kind[-1],
)
def test_every_link_is_read(first, second, change):
    links = [stored(FIRST, *first), stored(SECOND, *second, **change)]
    samples, notices = read(data := b"".join([*links, links[0]]))
    with Audio(data) as audio:
        assert audio.expected_duration == pytest.approx(15, abs=0.1)
    assert len(samples) == pytest.approx(15 * SAMPLE_RATE, abs=500)
    assert_holds(samples, SECOND, at=5, within=0.02)
    assert_holds(samples[9 * SAMPLE_RATE :], FIRST, at=1, within=0.02)
    assert notices == []


def test_a_broken_link_costs_only_itself():
    first, last = stored(FIRST, "OGG"), stored(SECOND, "OGG", channels=2)
    samples, notices = read(first + first[:100] + last)
    assert_holds(samples, SECOND, at=5, within=0.02)
    assert notices == [DAMAGED]


@pytest.mark.parametrize(
    "between",
    [b"", ID3V1, id3v2(PICTURE), ID3V1 + id3v2(PICTURE), ape(PICTURE) + ID3V1],
    ids=["nothing", "id3v1", "picture", "both", "ape"],
)
@pytest.mark.parametrize("id3", ["0", "4"])
@pytest.mark.parametrize("rate", [SAMPLE_RATE, 44_100])
def test_joined_mp3_files_are_not_damaged(between, id3, rate):
    first = encode("mp3", "libmp3lame", FIRST, id3v2_version=id3)
    second = encode("mp3", "libmp3lame", at_rate(SECOND, rate), rate, id3v2_version=id3)
    samples, notices = read(first + between + second + ID3V1)
    assert_holds(samples, FIRST)
    assert_holds(samples, SECOND, at=5.1, within=0.15)
    assert len(samples) < 10.4 * SAMPLE_RATE
    assert notices == []


@pytest.mark.parametrize("place", [0.25, 0.75])
def test_damage_in_joined_mp3_files_is_reported(place):
    data = bytearray(encode("mp3", "libmp3lame", FIRST) + encode("mp3", "libmp3lame", SECOND))
    start = round(place * len(data))
    data[start : start + 1000] = PICTURE[:1000]
    assert read(data)[1] == [DAMAGED]


def test_joined_mp3_files_that_are_cut_short():
    data = encode("mp3", "libmp3lame", FIRST) + encode("mp3", "libmp3lame", SECOND)
    assert read(data[:-5000])[1] == [CUT_SHORT]


def understated(format, subtype, share):
    """All the samples, under the header that the file had when `share` of them were written."""
    whole = lossless(SPEECH, format=format, subtype=subtype)
    early = lossless(SPEECH[: round(share * len(PCM)) // 8 * 8], format=format, subtype=subtype)
    name = b"SSND" if format == "AIFF" else b"data"
    end = whole.index(name) + {"W64": 24, "CAF": 12}.get(format, 8)
    return early[:end] + whole[end:], whole


@pytest.mark.parametrize("share", [0, 0.3, 0.98])
@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *(("WAV", subtype) for subtype in ("PCM_16", "PCM_U8", "FLOAT", "ULAW", "IMA_ADPCM")),
        *((format, "PCM_24") for format in ("WAVEX", "RF64", "W64", "AIFF", "CAF")),
    ],
)
def test_sound_beyond_the_stated_length_is_read(format, subtype, share):
    data, whole = understated(format, subtype, share)
    samples, notices = read(data)
    np.testing.assert_allclose(samples, read(whole)[0], atol=2e-3 if "ADPCM" in subtype else 0)
    assert notices == [UNDERSTATED]


TRAILERS = {
    "list": chunk(b"LIST", b"INFO" + chunk(b"INAM", b"A title")),
    "picture": chunk(b"id3 ", id3v2(PICTURE)) + chunk(b"abcd", b"odd"),
    "bare id3": id3v2(PICTURE) + ID3V1,
    "id3v1": ID3V1,
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_metadata_after_the_sound_is_not_read_as_sound(share, trailer):
    data, whole = understated("WAV", "PCM_16", share)
    samples, notices = read(data + TRAILERS[trailer])
    np.testing.assert_array_equal(samples, read(whole)[0])
    assert notices == ([UNDERSTATED] if share < 1 else [])


@pytest.mark.parametrize(
    "trailer",
    [chunk(b"abcd", PICTURE), chunk(b"LIST", PICTURE)[:9000], bytes(4096), b"\r\n"],
    ids=["unknown chunk", "cut chunk", "padding", "stray bytes"],
)
def test_a_true_length_is_believed(trailer):
    samples, notices = read(lossless(PCM) + trailer)
    np.testing.assert_array_equal(samples, SPEECH)
    assert notices == []


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "AIFF"])
def test_an_overstated_length_is_reported(format):
    data = lossless(PCM, format=format)
    assert read(data[: len(data) // 2])[1] == [CUT_SHORT]


def test_empty_elements_cannot_make_the_walk_long(monkeypatch):
    reads = []
    monkeypatch.setattr(framing, "read_at", lambda *call: reads.append(1) or read_at(*call))
    void = b"\xec\x80"
    assert_holds(read(encode("webm", "libopus", live="1") + void * 10 * framing.MAX_STEPS)[0])
    assert len(reads) == framing.MAX_STEPS
