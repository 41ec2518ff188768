"""Long recordings and folders of short ones, made from a manifest's clips."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.manifest import read_manifest
from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE, Audio

SHORT_SECONDS = 3
ONSET_LEVEL = 0.05
"""Of a clip's peak."""


def read_clips(folder: Path, most: int = 60) -> list[Samples]:
    clips = []
    for recording in read_manifest(folder)[:most]:
        with Audio(recording.path) as audio:
            clips.append(np.concatenate(list(audio.blocks())))
    return clips


def write_long(path: Path, clips: Sequence[Samples], seconds: float) -> tuple[float, float]:
    """Speech that opens and closes with the shortest clip. Gives the onsets of those two."""
    mark = min(clips, key=len)
    onset = int(np.argmax(abs(mark) > ONSET_LEVEL * abs(mark).max())) / SAMPLE_RATE
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:

        def add(clip: Samples, pause: float) -> float:
            file.write(np.zeros(int(pause * SAMPLE_RATE)))
            start: float = file.frames / SAMPLE_RATE
            file.write(clip.clip(-1, 1))
            return start

        first, filling = add(mark, 3), cycle(clips)
        while file.frames < seconds * SAMPLE_RATE:
            add(next(filling), 0.5)
        return first + onset, add(mark, 3) + onset


def write_short(folder: Path, clips: Sequence[Samples], count: int, bad: int = 0) -> set[Path]:
    """`count` files, of which the `bad` ones, which it gives, are evenly spread."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:06}.wav" for number in range(count)]
    for path, clip in zip(paths, cycle(clips)):
        soundfile.write(path, clip[: SHORT_SECONDS * SAMPLE_RATE], SAMPLE_RATE)
    spoilt = list(islice(paths[:: count // max(bad, 1)], bad))
    for path, content in zip(spoilt, cycle([b"", b"no audio" * 999, b"RIFF\0\0\0\0WAVE"])):
        path.write_bytes(content)
    return set(spoilt)
