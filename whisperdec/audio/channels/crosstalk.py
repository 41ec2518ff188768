"""Removing from one channel the voices that bleed into it from the others.

As in an echo canceller, a linear filter predicts the bleed, which is subtracted. What a room's
reverberation leaves of it is then muted, wherever the channel has no sound of its own. Sound is
only ever taken from a channel when another has it too, and louder.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whisperdec.audio.channels.multichannel import in_context
from whisperdec.audio.chunks import Samples

Spectra: TypeAlias = NDArray[np.complex64]
"""[frames, bins]"""
Mask: TypeAlias = NDArray[np.bool_]

# Frames of 128 ms, every 32 ms. The filter is one complex gain a bin, and so about that long.
SIZE, HOP = 2048, 512
OVERLAP = SIZE // HOP
TAPER = np.hanning(SIZE + 1)[:-1].astype(np.float32)
# The first bin of each band in which powers are compared, from 100 Hz up.
BANDS = np.geomspace(13, SIZE // 2, 21)[:-1].astype(int)
TINY = 1e-12

# A channel is the source of a frame if it has this many times the power of the one being cleaned.
DOMINANCE = 2.0
MIN_FRAMES = 4
# How far the peak of two channels' cross-correlation must stand out, in standard deviations.
# Unrelated sounds reach 4 or 5.
MIN_PEAK = 8.0
# The share of its power that reverberation keeps from one frame to the next: 60 dB in 0.85 s.
DECAY = 0.6
# A band is the channel's own if it has this many times the power that bleed and noise explain.
EXCESS = 10.0
# Lossy codecs and sharp onsets put this share of the bleed into bands where its source has little.
SPREAD = 0.03
# Bleed with less than this share of the power of the noise is left, as faint speech may lie there.
AUDIBLE = 0.25
NOISE_QUANTILE, BLEED_QUANTILE = 0.1, 0.5
# So many bands make a frame the channel's own, and so many frames on either side are kept with it.
OWN_BANDS, MARGIN = 3, 8


def without_crosstalk(blocks: Iterable[Samples], index: int) -> Iterator[Samples]:
    """One channel of [channels, time] blocks at 16 kHz. With no bleed, it is not changed at all."""
    for samples, own in in_context(blocks):
        yield _cleaned(samples, index)[own] if len(samples) > 1 else samples[0, own]


def _cleaned(samples: Samples, index: int) -> Samples:
    spectra = [_stft(channel) for channel in samples]
    energy = np.array([_bands(channel).sum(1) for channel in spectra])
    dominated = energy.max(0) > DOMINANCE * energy[index] + TINY
    residue, sources = spectra[index], []
    for other in range(len(samples)):
        frames = dominated & (energy.argmax(0) == other)
        if (delay := _delay(spectra[index][frames], spectra[other][frames])) is not None:
            source = _stft(np.pad(samples[other], SIZE)[SIZE - delay : -SIZE - delay])
            residue = residue - _transfer(residue[frames], source[frames]) * source
            sources.append((_reverberant(_bands(source)), frames))
    if not sources:
        return np.asarray(samples[index])
    muted = _only_bleed(_bands(residue), sources)
    return _istft(residue * ~muted[:, None], samples.shape[1])


def _delay(target: Spectra, source: Spectra) -> int | None:
    """How many samples later `source` comes in `target`, or None if it is not there (GCC-PHAT)."""
    if len(target) < MIN_FRAMES:
        return None
    cross = target * source.conj()
    correlation = np.fft.irfft((cross / (abs(cross) + TINY)).mean(0))
    peak = int(abs(correlation).argmax())
    if abs(correlation[peak]) <= MIN_PEAK * correlation.std():
        return None
    return (peak + SIZE // 2) % SIZE - SIZE // 2


def _transfer(target: Spectra, source: Spectra) -> Spectra:
    """The gain in each bin, by least squares in which frames with other sound count for little."""
    cross, power, residue = target * source.conj(), _power(source), target
    widths = np.diff([0, *BANDS[1:], SIZE // 2 + 1])
    for _ in range(3):
        weights = np.repeat(1 / (_bands(residue) + TINY), widths, axis=1)
        gains: Spectra = (weights * cross).sum(0) / ((weights * power).sum(0) + TINY)
        residue = target - gains * source
    return gains


def _reverberant(power: Samples) -> Samples:
    """Each frame's power, or what still rings of the earlier ones."""
    ringing = power.copy()
    for frame in range(1, len(power)):
        np.maximum(ringing[frame], DECAY * ringing[frame - 1], out=ringing[frame])
    return ringing


def _only_bleed(power: Samples, sources: list[tuple[Samples, Mask]]) -> Mask:
    """The frames that hold bleed, and in which it and steady noise explain all the `power`."""
    noise = np.quantile(power, NOISE_QUANTILE, axis=0)
    bleed = np.zeros_like(power)
    for source, frames in sources:
        ratios = power[frames] / (source[frames] + TINY)
        bleed += source * np.quantile(ratios, BLEED_QUANTILE, axis=0)
    explained = bleed + SPREAD * bleed.sum(1, keepdims=True) + noise
    own = (power > EXCESS * explained + TINY).sum(1) >= OWN_BANDS
    near = sliding_window_view(np.pad(own, MARGIN), 2 * MARGIN + 1).any(1)
    return np.asarray(~near & (bleed > AUDIBLE * noise).any(1))


def _power(spectra: Spectra) -> Samples:
    return spectra.real**2 + spectra.imag**2


def _bands(spectra: Spectra) -> Samples:
    return np.add.reduceat(_power(spectra), BANDS, axis=-1)


def _stft(samples: Samples) -> Spectra:
    padded = np.pad(samples, (SIZE - HOP, SIZE - HOP + -len(samples) % HOP))
    frames = sliding_window_view(padded, SIZE)[::HOP]
    return np.asarray(np.fft.rfft(frames * TAPER), np.complex64)


def _istft(spectra: Spectra, length: int) -> Samples:
    hops = (np.fft.irfft(spectra) * TAPER).reshape(len(spectra), OVERLAP, HOP)
    count = len(hops) - OVERLAP + 1
    added = sum(hops[OVERLAP - 1 - part :][:count, part] for part in range(OVERLAP))
    return np.asarray(added * HOP / np.square(TAPER).sum(), np.float32).ravel()[:length]
