"""Cutting a recording into windows of at most 30 s, at its pauses.

The windows cover the whole recording. Stretches in which the speech detector finds nobody become
windows of their own, so that later stages can give them a second opinion.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.audio.vad import CPU, VAD_FRAME, Floats, Vad

VAD_FRAME_SECONDS = VAD_FRAME / SAMPLE_RATE


def vad_frames(seconds: float) -> int:
    return int(seconds / VAD_FRAME_SECONDS)


SPEECH_STARTS, SPEECH_ENDS = 0.5, 0.35
"""The VAD probabilities at which speech is taken to start, and to end."""
CERTAIN = 0.99
"""A probability that the VAD hardly ever gives to anything but speech."""
LONGEST = vad_frames(30.0)
LONG_PAUSE, MARGIN = vad_frames(3.0), vad_frames(1.0)
"""A pause that ends a window, and how much of it is kept for sounds that the detector misses."""
LONG_LOUD_PAUSE, LOUD_MARGIN = vad_frames(10.0), vad_frames(3.0)
"""The same for a pause that is not `QUIETER_DB` below the speech: the VAD misses parts of song."""
QUIETER_DB = 12.0
LOOKAHEAD = LONGEST + LONG_PAUSE
FLAT_DB = 3.0
"""Sound whose level varies less than this holds no words."""
DEEP_PAUSE_DB = 40.0
EARLIEST_CUT = vad_frames(15.0)
FULL_PAUSE = vad_frames(0.6)
"""A pause long enough to lie between sentences. Longer ones are no better to cut at."""
WORD_GAP = vad_frames(0.2)
LATE_CUT_BONUS = 0.3
"""What a cut at the very end of the range gains over one at its start, in full pauses."""
SHORTEST_LEAD, LONGEST_LEAD = vad_frames(1.2), vad_frames(2.5)
"""How much of a window the next one repeats as a lead-in, unless a long pause parts them."""


@dataclass(frozen=True, eq=False)
class Window:
    offset: int
    """Samples of the recording before this window."""
    samples: Floats
    voice: Floats
    """The probability of speech in each VAD frame. All of a window's frames are of this kind."""
    lead: int = 0
    """Frames at the start that are only context: their words belong to the window before."""
    overlapped: bool = False
    """Whether the next window has such a lead-in."""

    @property
    def own(self) -> "Window":
        """The window without its lead-in."""
        return self.part(self.lead) if self.lead else self

    @property
    def start(self) -> float:
        return self.offset / SAMPLE_RATE

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def end(self) -> float:
        return (self.offset + len(self.samples)) / SAMPLE_RATE

    @cached_property
    def speech(self) -> NDArray[np.intp]:
        """The runs of speech, as rows of [first frame, frame after the last]."""
        likely = runs(self.voice >= SPEECH_ENDS)
        return likely[[self.voice[start:stop].max() >= SPEECH_STARTS for start, stop in likely]]

    @cached_property
    def level(self) -> Floats:
        """The level of each VAD frame, in decibels."""
        rows = np.pad(self.samples, (0, -len(self.samples) % VAD_FRAME), "wrap").reshape(
            -1, VAD_FRAME
        )
        return np.asarray(10 * np.log10(np.vecdot(rows, rows) / VAD_FRAME + 1e-12))

    @property
    def is_blank(self) -> bool:
        """Whether it is only silence, hiss or hum, in which the VAD finds no speech."""
        return not self.has_speech and self.level.max() - np.median(self.level) < FLAT_DB

    @property
    def has_speech(self) -> bool:
        return len(self.speech) > 0

    @property
    def speech_seconds(self) -> float:
        return float(np.diff(self.speech).sum() * VAD_FRAME_SECONDS)

    @property
    def speech_end(self) -> float:
        return min(self.speech.max(initial=0).item() * VAD_FRAME_SECONDS, self.duration)

    def equals(self, other: "Window") -> bool:
        """Whether it has the same audio, at the same time and with the same lead-in."""
        same_place = (self.offset, self.lead) == (other.offset, other.lead)
        return same_place and np.array_equal(self.samples, other.samples)

    def clock(self, seconds: float) -> float:
        """A time in the window on the recording's clock, rounded down to a millisecond."""
        sample = self.offset + min(round(seconds * SAMPLE_RATE), len(self.samples))
        return sample * 1000 // SAMPLE_RATE / 1000

    def part(self, start: int, stop: int | None = None) -> "Window":
        """The part of the window from one VAD frame up to another."""
        samples = self.samples[start * VAD_FRAME : None if stop is None else stop * VAD_FRAME]
        lead = max(self.lead - start, 0)
        return Window(self.offset + start * VAD_FRAME, samples, self.voice[start:stop], lead)

    def after(self, first: "Window") -> "Window":
        """What is left without its `first` part, which may end within a frame."""
        taken = len(first.samples)
        return Window(self.offset + taken, self.samples[taken:], self.voice[len(first.voice) :])

    def cut_after(self, seconds: float) -> int:
        """The best VAD frame to cut at, in the later half of the audio after `seconds`."""
        return _best_cut(self, (vad_frames(seconds) + len(self.voice)) // 2, len(self.voice))

    def halves(self) -> tuple["Window", "Window"]:
        quarter = (len(self.voice) - self.lead) // 4
        cut = _best_cut(self, self.lead + quarter, len(self.voice) - quarter)
        return self.part(0, cut), self.part(cut)


def runs(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Where `mask` is true, as rows of [start, stop]."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def cut_windows(
    blocks: Iterable[Floats], offset: int = 0, device: torch.device = CPU, overlap: bool = False
) -> Iterator[Window]:
    """The windows of audio that begins `offset` samples into its recording.

    With `overlap`, a window that may begin within a sentence has a lead-in.
    """
    vad, source = Vad(device), iter(blocks)
    rest = Window(offset, np.empty(0, np.float32), np.empty(0, np.float32))
    while len((rest := _filled(rest, source, vad)).samples):
        cut = _first_cut(ahead := rest.part(0, LOOKAHEAD))
        lead = _lead(ahead, cut) if overlap else 0
        yield replace(rest.part(0, cut), overlapped=bool(lead))
        rest = replace(rest.part(cut - lead), lead=lead)


def _filled(rest: Window, blocks: Iterator[Floats], vad: Vad) -> Window:
    """Read on until the next cut can be chosen, in a way that block sizes do not affect."""
    parts, wanted = [rest.samples], LOOKAHEAD * VAD_FRAME
    while sum(map(len, parts)) < wanted and (block := next(blocks, None)) is not None:
        parts.append(block)
    samples = np.concatenate(parts)
    fresh = samples[len(rest.voice) * VAD_FRAME : wanted]
    voice = np.concatenate([rest.voice, vad(fresh)]) if len(fresh) else rest.voice
    return replace(rest, samples=samples, voice=voice)


def _lead(ahead: Window, cut: int) -> int:
    """How many frames before a cut the next window should begin."""
    starts, ends = ahead.speech.T
    spoke = ends[starts < cut].max(initial=0).item()
    speaks = starts[ends > cut].min(initial=len(ahead.voice) + LONG_PAUSE).item()
    end = min(spoke, cut)
    if speaks - spoke >= LONG_PAUSE or end - LONGEST_LEAD < ahead.lead:
        return 0
    return cut - _best_cut(ahead, end - LONGEST_LEAD, end - SHORTEST_LEAD)


def _first_cut(ahead: Window) -> int:
    length = len(ahead.voice)
    ends, starts = np.append(0, ahead.speech[:, 1]), np.append(ahead.speech[:, 0], length)
    for end, start in zip(ends.tolist(), starts.tolist(), strict=True):
        if margin := _margin(ahead, end, start):
            cut = end + margin if end else start - margin if ahead.has_speech else length
            if cut <= LONGEST:
                return cut
    if length <= LONGEST:
        return length
    # Leave the next window a margin before its speech, and more than a scrap of the recording.
    latest = LONGEST if ahead.part(0, LONGEST).has_speech else LONGEST - MARGIN
    return _best_cut(ahead, EARLIEST_CUT, min(latest, length - MARGIN))


def _margin(window: Window, start: int, stop: int) -> int:
    """How much of a pause the speech beside it keeps, or zero if the pause is too short to cut."""
    if stop - start < LONG_PAUSE:
        return 0
    level = window.level
    speech = np.concatenate([level[a:b] for a, b in window.speech] or [level])
    sound = np.percentile(level[start + MARGIN : stop - MARGIN], 90)
    if sound < np.percentile(speech, 90) - QUIETER_DB:
        return MARGIN
    return LOUD_MARGIN if stop - start >= LONG_LOUD_PAUSE else 0


def _best_cut(window: Window, earliest: int, latest: int) -> int:
    """The middle of the longest pause in a range of frames or, with none, the deepest dip."""
    depth = ((window.level.max() - window.level) / DEEP_PAUSE_DB).clip(max=1)
    quiet = _smoothed(1 - window.voice, FULL_PAUSE) + _smoothed(depth, WORD_GAP)
    bonus = np.linspace(0, LATE_CUT_BONUS, latest - earliest)
    return earliest + int(np.argmax(quiet[earliest:latest] + bonus))


def _smoothed(values: Floats, width: int) -> NDArray[np.floating]:
    taper = np.hanning(width + 2)
    return np.convolve(values, taper / taper.sum(), "same")
