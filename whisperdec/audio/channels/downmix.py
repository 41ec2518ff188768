"""Many channels to one, without the two ways in which a plain mean loses the voice."""

import numpy as np

from whisperdec.audio.chunks import Chunk, Notify, Samples

# A channel 30 dB below the loudest carries nothing, and must not lower the level of the rest.
DEAD_ENERGY_RATIO = 1e-3
# Channels that correlate this strongly carry the same sound, and the sign tells their polarity.
SAME_SOUND_CORRELATION = 0.8
# A change of mix is spread over this long, so that it does not click.
FADE_SECONDS = 0.02
# Levels and polarities are judged on one sample in this many. It divides no usual rate.
SAMPLING = 11

INVERTED = "a channel is phase-inverted; it was flipped so that the channels do not cancel"


class Downmixer:
    """Averages one recording's live channels, turned to the same polarity."""

    _weights: Samples | None

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._reset(channels=0)

    def mix(self, chunk: Chunk) -> Chunk:
        samples, rate = chunk
        if len(samples) <= 1:
            return chunk.channel(0)
        if len(samples) != len(self._signs):
            self._reset(len(samples))
        previous, self._weights = self._weights, self._weigh(samples[:, ::SAMPLING].copy())
        mono = _weighted_sum(self._weights, samples)
        if previous is not None:
            head = samples[:, : round(FADE_SECONDS * rate)]
            fade = np.linspace(1, 0, head.shape[1], dtype=np.float32)
            mono[: len(fade)] += fade * _weighted_sum(previous - self._weights, head)
        return Chunk(mono[None], rate)

    def _reset(self, channels: int) -> None:
        self._energy = np.zeros(channels)
        self._signs = np.ones(channels, np.float32)
        self._weights = None

    def _weigh(self, samples: Samples) -> Samples:
        # A constant offset is not sound: it would pass for life, and for correlation.
        centred = samples - samples.mean(axis=1, keepdims=True)
        energy = np.einsum("ct,ct->c", centred, centred)
        # Judged over all the audio so far, so that the level holds while speakers take turns.
        self._energy += energy
        live = self._energy >= DEAD_ENERGY_RATIO * self._energy.max()

        first = live.argmax()
        products = np.einsum("ct,t->c", centred, centred[first])
        same = live & (np.abs(products) > SAME_SOUND_CORRELATION * np.sqrt(energy * energy[first]))
        self._signs[same] = np.sign(products[same])
        if (self._signs < 0).any():
            self._notify(INVERTED)
        # Dead channels stay in the sum: one may hold a faint second speaker.
        weights: Samples = self._signs / live.sum(dtype=np.float32)
        return weights


def _weighted_sum(weights: Samples, samples: Samples) -> Samples:
    # Not a matrix product: that would wake BLAS threads, which then spin beside the model's.
    mono: Samples = np.einsum("c,ct->t", weights, samples)
    return mono
