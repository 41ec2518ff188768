"""Two ways to give the encoder fewer frames.

A frame may stand for several, with the log of their number added to its attention scores.

*Folding*: Whisper was trained on 30 s windows and fails if the padding is cut off. But padding
frames differ only by position, so one in every few can stand for its neighbours.

*Merging*: a few layers in, most neighbouring frames of speech are nearly alike.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model.config import AUDIO_POSITIONS, Config

SHAPE_STEP, WORTH_FOLDING = 250, 1000
"""Frames between fixed shapes, and from which unbiased attention likely gains more than folding."""


@dataclass(frozen=True)
class FrameReduction:
    whole: int
    """Padding frames kept as they are, next to the audio."""
    stride: int
    """Of the rest of the padding, one frame in this many is kept."""
    merge_after: int = 0
    """The number of layers that see every frame of the audio. Zero means all."""
    merge_share: float = 0.0
    """The share of pairs to merge."""

    def fold(self, audio_frames: int) -> tuple[Tensor, Tensor]:
        """The positions to keep, and how many frames each stands for."""
        folded = min(audio_frames + self.whole, AUDIO_POSITIONS)
        runs = torch.arange(folded, AUDIO_POSITIONS, self.stride)
        starts = torch.cat([torch.arange(folded), runs])
        counts = starts.diff(append=torch.tensor([AUDIO_POSITIONS]))
        return starts + counts // 2, counts

    def merge(self, x: Tensor, counts: Tensor, audio_frames: int) -> tuple[Tensor, Tensor]:
        """Average the pairs of audio frames in `x` [1, frames, width] that are most alike."""
        pairs = x[0, : audio_frames // 2 * 2].unflatten(0, (-1, 2))
        likeness = functional.cosine_similarity(pairs[:, 0], pairs[:, 1])
        firsts = 2 * likeness.topk(int(len(pairs) * self.merge_share)).indices
        x[0, firsts] = (x[0, firsts] + x[0, firsts + 1]) / 2
        counts = counts.index_fill(0, firsts, 2).index_fill_(0, firsts + 1, 0)
        kept = counts.nonzero()[:, 0]
        return x.index_select(1, kept), counts[kept]

    def in_fixed_shape(self, audio_frames: int) -> tuple[int, "FrameReduction"]:
        """Round up to one of a few fixed shapes, for an encoder that is replayed as a graph."""
        audio_frames += -audio_frames % SHAPE_STEP
        if audio_frames + self.whole >= WORTH_FOLDING:
            return AUDIO_POSITIONS, EXACT
        return audio_frames, replace(self, merge_after=0)


EXACT = FrameReduction(whole=AUDIO_POSITIONS, stride=1)
CAREFUL = FrameReduction(whole=200, stride=13)
MEASURED: dict[str | None, FrameReduction] = {
    # By release, since training changes what an encoder tolerates. Turbo would loop on this.
    release: FrameReduction(whole=50, stride=16, merge_after=layers, merge_share=0.7)
    for size, layers in (("tiny", 2), ("base", 2), ("small", 3))
    for release in (size, f"{size}.en")
}
WORTH_MERGING = 1000
"""The fewest frames to merge. Folding makes shorter windows cheap, and merging has a cost."""


def safe_reduction(config: Config, audio_frames: int, merge: bool = True) -> FrameReduction:
    """The largest reduction that was measured to cost no accuracy on these exact weights."""
    reduction = MEASURED.get(config.release, CAREFUL)
    return (
        reduction if merge and audio_frames >= WORTH_MERGING else replace(reduction, merge_after=0)
    )
