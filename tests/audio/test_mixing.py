"""Surround sound gives its speech, and a channel alone gives only its own speaker."""

import numpy as np
import pytest
from recordings import assert_holds, at_rate, encode, joined, lossless, read
from speech import RATE, chords, clip, join, noise, said, silence, words

from whisperdec.audio.source import Audio

TRAIN, WEATHER, GARDEN = clip("train"), clip("weather"), clip("garden")


def at(start, samples, length=13):
    return join(silence(start), samples, silence(length))[: length * RATE]


def music(speech, shift=0):
    """Twice as strong as the speech."""
    samples = np.roll(np.resize(chords(13), len(speech)), 3000 * shift)
    return 2 * samples * speech[speech != 0].std() / samples.std()


def surround(channels, centre=2):
    mix = np.stack([music(GARDEN, shift) for shift in range(channels)])
    mix[centre] = GARDEN
    return mix / (2 * abs(mix).max())


def encoded(format, codec, layout):
    return lambda mix: encode(
        format, codec, np.stack([at_rate(each, 48_000) for each in mix]), 48_000, layout
    )


def likeness(samples, speech):
    return np.corrcoef(samples[: len(speech)], speech[: len(samples)])[0, 1]


@pytest.mark.parametrize(
    ("channels", "centre", "store"),
    [
        (6, 2, lambda mix: lossless(mix.T, format="FLAC")),
        (6, 2, lambda mix: lossless(mix.T, format="WAVEX")),
        (6, 2, encoded("matroska", "ac3", "5.1(side)")),
        (6, 2, encoded("ogg", "libopus", "5.1")),
        (8, 2, encoded("mp4", "aac", "7.1")),
        (3, 2, encoded("mp4", "aac", "3.0")),
        (6, 1, lambda mix: mix),
    ],
    ids=["flac", "wav", "ac3", "opus", "aac 7.1", "aac 3.0", "array in film order"],
)
def test_dialogue_is_freed_of_the_music_around_it(channels, centre, store):
    samples, notices = read(store(surround(channels, centre)))
    assert likeness(samples, GARDEN) > 0.95
    assert notices == []


def test_speech_outside_the_centre_is_kept(model):
    centre, side = at(0.5, WEATHER, 10), at(6, TRAIN, 10)
    score = music(centre)
    mix = np.stack([score, score, centre, 0 * score, side + 0.1 * score, score]) / 4
    assert words(model.transcribe(mix).text) == said("weather", "train")


def test_six_microphones_are_all_kept():
    voices = [at(0, GARDEN), at(1, TRAIN), at(3, 0.03 * WEATHER), at(9, TRAIN[:5000])]
    mix = np.stack([*voices, at(8, WEATHER), silence(13)])
    samples, _ = read(lossless((mix + noise(13, 1e-4)).T / 2, format="FLAC"))
    for second in 1.5, 4.5, 9, 11:
        part = slice(round(second * RATE), round((second + 0.5) * RATE))
        present = mix[abs(mix[:, part]).max(1) > 0, part]
        gains = np.linalg.lstsq(present.T, samples[part])[0]
        assert gains.min() > 0.9 * gains.max()


def test_surround_sound_without_speech_is_mixed_as_it_is():
    mix = np.stack([music(GARDEN, shift) for shift in range(3)])
    np.testing.assert_allclose(read(mix)[0], mix.mean(0), atol=1e-6)


def heard(voice, decibels, delay=0.0, echo=0.0):
    """The voice at another microphone. An `echo` of that many seconds has half of the power."""
    tail = noise(echo, 1) * np.geomspace(1, 1e-3, round(echo * RATE))
    path = join(silence(delay), [1], tail / max(np.linalg.norm(tail), 1))
    size = len(voice) + len(path)
    passed = np.fft.irfft(np.fft.rfft(voice, size) * np.fft.rfft(path, size), size)[: len(voice)]
    return (passed * 10 ** (decibels / 20) / np.linalg.norm(path)).astype(np.float32)


def with_bleed(voices, *path):
    return np.stack([voice + heard(sum(voices) - voice, *path) for voice in voices])


def channels_of(source):
    with Audio(source) as audio:
        return [joined(audio.blocks(number + 1)) for number in range(audio.channels)]


def lines_of(model, source):
    segments = model.transcribe(source, split_channels=True).segments
    return [words(*(s.text for s in segments if s.channel == number)) for number in (1, 2)]


@pytest.mark.parametrize(
    "path", [(-26,), (-6,), (-40, 0.003), (-12, 0.03), (-15, 0.005, 0.4)], ids=str
)
def test_each_line_is_only_in_its_own_channel(model, path):
    mix = with_bleed([at(0.5, WEATHER, 9), at(5.4, TRAIN, 9)], *path)
    mix += noise(18, 2e-4).reshape(2, -1)
    assert lines_of(model, mix) == [said("weather"), said("train")]


@pytest.mark.parametrize(("level", "path"), [(1, (-15, 0.005, 0.3)), (0.05, (-26, 0.003))], ids=str)
def test_people_who_talk_at_once_are_both_kept(model, level, path):
    mix = with_bleed([at(0.5, GARDEN), at(4, level * TRAIN)], *path)
    assert lines_of(model, mix) == [said("garden"), said("train")]


def test_bleed_is_removed_among_three_channels_of_a_compressed_file():
    voices = [at(0, TRAIN), at(3.5, WEATHER), at(9, TRAIN[::-1])]
    data = encoded("mp4", "aac", "3.0")(with_bleed(voices, -15, 0.004, 0.2))
    for voice, samples in zip(voices, channels_of(data), strict=True):
        assert_holds(samples, voice, gain=0.8)
        first, last = np.flatnonzero(voice)[[0, -1]]
        alone = np.r_[: max(first - RATE // 2, 0), last + RATE // 2 : len(voice)]
        assert abs(samples[alone]).max() < 0.01 * abs(voice).max()


@pytest.mark.parametrize(
    "pair",
    [
        (GARDEN, 0.02 * np.resize(WEATHER, len(GARDEN))),
        (music(GARDEN), 0.05 * GARDEN),
        (GARDEN, 0.9 * GARDEN),
    ],
    ids=["a quiet speaker", "beside music", "one voice in both"],
)
def test_channels_without_bleed_are_not_changed(pair):
    np.testing.assert_array_equal(channels_of(np.stack(pair)), pair)
