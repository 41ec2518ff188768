"""Samples stay on the player's clock, whatever the timestamps say."""

import random

import numpy as np
import pytest
from recordings import SPEECH, TONE, assert_holds, at_rate, encode, read, video

from whisperdec.audio.readers.clock import GAPS, JUMPS, MAX_GAP, Clock
from whisperdec.audio.source import SAMPLE_RATE, Audio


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


def silence_for(times, file_bytes=10**6, duration=0.02):
    clock = Clock(0, file_bytes, lambda notice: None)
    return sum(map(clock.place, times, [duration] * len(times), [*times[1:], None]))


@pytest.mark.parametrize("stray", [-500, -3, 3, 500, 1e6])
def test_one_stray_timestamp_is_ignored(stray):
    assert silence_for([0.02 * i + stray * (i == 50) for i in range(100)]) == 0


def test_many_gaps_cannot_add_up_to_hours():
    assert silence_for([1000.0 * i for i in range(100)]) < 1.1 * MAX_GAP


def test_small_file_earns_little_silence_by_long_frames():
    times = [1200.0 * i for i in range(1000)]
    assert silence_for(times, file_bytes=20_000, duration=60) <= MAX_GAP + 200


@pytest.mark.parametrize("stretch", [5_000, 10**8], ids=["hours", "years"])
def test_small_file_cannot_claim_a_long_silence(stretch):
    data = encode("matroska", "flac", TONE[:96_000], 8000, retime=lambda t: t * stretch)
    with Audio(data) as audio:
        seconds = sum(map(len, audio.blocks())) / SAMPLE_RATE
    assert 10 < seconds < 1.2 * MAX_GAP
    assert JUMPS in audio.notices


def test_wrong_packet_length_makes_no_gaps():
    data = bytearray(encode("caf", "alac"))
    data[41] = 29  # A high byte of the frames in a packet.
    assert len(read(data)[0]) == pytest.approx(len(SPEECH), rel=0.02)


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
