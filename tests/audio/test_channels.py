"""Tracks and channels, mixed and apart."""

import numpy as np
import pytest
from av.stream import Disposition
from recordings import (
    GARDEN,
    PCM,
    SPEECH,
    TONE,
    Pipe,
    assert_holds,
    encode,
    joined,
    lossless,
    read,
    video,
)

from whisperdec.audio.channels.downmix import INVERTED
from whisperdec.audio.readers.clock import GAPS
from whisperdec.audio.source import CHANNELS_CHANGE, SAMPLE_RATE, Audio
from whisperdec.errors import AudioError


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


def test_default_track_is_read():
    np.testing.assert_allclose(read(video(TONE, SPEECH, default=1))[0], SPEECH, atol=1e-4)
    np.testing.assert_allclose(read(video(SPEECH, TONE))[0], SPEECH, atol=1e-4)


@pytest.mark.parametrize("format", ["matroska", "mp4"])
@pytest.mark.parametrize("default", [None, 0, 1])
@pytest.mark.parametrize(
    "side",
    [
        {"flags": [Disposition.comment]},
        {"flags": [Disposition.visual_impaired | Disposition.descriptions]},
        {"tags": [{"title": "Director's Commentary"}, {"title": "Film (no commentary)"}]},
        {"tags": [{"handler_name": "Audiodeskription"}]},
    ],
    ids=["commentary", "description", "title", "handler"],
)
def test_commentary_and_description_give_way_to_the_main_track(side, default, format):
    data = video(TONE, SPEECH, default=default, format=format, **side)
    assert_holds(read(data)[0])
    assert_holds(read(data, track=1)[0], TONE)


def test_a_lone_commentary_is_read():
    assert_holds(read(video(SPEECH, flags=[Disposition.comment]))[0])


def test_track_is_chosen_by_number():
    data = video(SPEECH, TONE, default=1)
    np.testing.assert_allclose(read(data, track=1)[0], SPEECH, atol=1e-4)
    np.testing.assert_allclose(read(data, track=2)[0], TONE, atol=1e-4)


@pytest.mark.parametrize("track", [-1, 0, 4])
def test_missing_track_lists_those_that_are_there(track):
    tags = [{"language": "eng", "title": "Main\nmix"}, {"language": "fra"}]
    with pytest.raises(AudioError) as error:
        Audio(video(*[TONE[:1000]] * 3, tags=tags), track=track)
    assert str(error.value).endswith(rf"track {track}, only 1 (eng, 'Main\nmix'), 2 (fra), 3")


@pytest.mark.parametrize("source", [GARDEN, SPEECH], ids=["wav", "array"])
def test_plain_recording_is_track_one(source):
    np.testing.assert_array_equal(read(source, track=1)[0], SPEECH)
    with pytest.raises(AudioError, match=r"no audio track 2, only 1$"):
        Audio(source, track=2)


@pytest.mark.parametrize(
    "store",
    [
        lambda pair: pair,
        lambda pair: lossless(pair.T),
        lambda pair: Pipe(lossless(pair.T, format="FLAC")),
        lambda pair: Pipe(encode("matroska", "flac", pair, layout="stereo")),
    ],
    ids=["array", "wav", "piped flac", "piped mkv"],
)
def test_channels_are_read_in_turn(store):
    with Audio(store(np.stack([SPEECH, TONE]))) as audio:
        assert audio.channels == 2
        next(audio.blocks(2))  # A pass need not be finished.
        for channel, expected in [(1, SPEECH), (2, TONE), (None, (SPEECH + TONE) / 2), (1, SPEECH)]:
            np.testing.assert_allclose(joined(audio.blocks(channel)), expected, atol=1e-4)
        assert audio.notices == []


@pytest.mark.parametrize("channel", [0, 2])
def test_missing_channel(channel):
    with Audio(GARDEN) as audio, pytest.raises(AudioError, match=f"garden.*no channel {channel}"):
        next(audio.blocks(channel))


@pytest.mark.parametrize("interrupt", [Audio.close, lambda audio: next(audio.blocks())])
def test_interrupted_pass_cannot_go_on(interrupt):
    with Audio(lossless(PCM, format="AU")) as audio:
        blocks = audio.blocks()
        next(blocks)
        interrupt(audio)
        with pytest.raises(RuntimeError, match="closed or read again"):
            list(blocks)


def test_hole_is_silent_in_every_channel():
    pair = np.stack([TONE, SPEECH])
    data = encode("matroska", "flac", pair, layout="stereo", retime=lambda t: t + 3 * (t > 5))
    with Audio(data) as audio:
        left, right = joined(audio.blocks(1)), joined(audio.blocks(2))
    assert len(left) == len(right) == pytest.approx(len(SPEECH) + 3 * SAMPLE_RATE, abs=20)
    assert not np.any([left, right], axis=0)[round(5.5 * SAMPLE_RATE) : 8 * SAMPLE_RATE].any()
    assert_holds(right, SPEECH[6 * SAMPLE_RATE :], at=9, within=0.001)
    assert audio.notices == [GAPS]


def test_channel_is_silent_until_the_stream_gains_it():
    half = 5 * SAMPLE_RATE
    pair = np.stack([TONE[:half], SPEECH[:half]])
    data = encode("mp2", "mp2", TONE[:half]) + encode("mp2", "mp2", pair, layout="stereo")
    with Audio(data) as audio:
        first = joined(audio.blocks(1))
        assert audio.channels == 2
        second = joined(audio.blocks(2))
    assert len(first) == len(second)
    assert not second[:half].any()
    assert_holds(second, SPEECH[:half], at=5, within=0.15)
    assert audio.notices == [CHANNELS_CHANGE]
