"""Encoder outputs, kept from one pass over a recording for the next."""

from collections.abc import Hashable

from whisperdec.decoding.passes import Encode
from whisperdec.decoding.request import Job
from whisperdec.model.network import EncoderInput, Features

MOST_BYTES = 2**29
"""Enough for two hours with base, or half an hour with turbo. Later windows are encoded again."""


class EncoderCache:
    def __init__(self, room: int = MOST_BYTES) -> None:
        self._room, self._kept = room, dict[Hashable, Features]()

    def get(self, key: Hashable, window: EncoderInput) -> Job[Features]:
        if key in self._kept:
            return self._kept[key]
        features: Features = yield Encode(window)
        if features.frames.nbytes <= self._room:
            self._room -= features.frames.nbytes
            self._kept[key] = features
        return features


NO_CACHE = EncoderCache(room=0)
