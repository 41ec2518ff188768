"""What a preset tells the schedule: the work in a recording, and what each piece of it gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from whisperdec.audio.chunks import Samples
from whisperdec.decoding.request import Work
from whisperdec.pipeline.window.language import Vote
from whisperdec.pipeline.window.prompting import Prompter
from whisperdec.records import Segment, Skipped, Word
from whisperdec.transcript import Transcript


@dataclass(frozen=True)
class WindowResult:
    """What became of a recording from the last piece up to `until` seconds.

    It holds all that later windows depend on, so a run can be resumed after any piece.
    """

    until: float = 0.0
    segments: tuple[Segment, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    language: str | None = None
    history: tuple[int, ...] | None = None
    """The tokens to prompt the next window with, or None before the first."""
    channel: int | None = None
    trace: tuple[str, ...] = ()
    votes: tuple[Vote, ...] = ()
    """For the recording's language, from all windows so far."""
    overlapped: bool = False
    """Whether the next window hears the end of this one again."""
    lead_in: Word | None = None
    """The last word before this piece, if its window heard that again."""


class Plan(Protocol):
    @property
    def prompter(self) -> Prompter: ...

    @property
    def sequential(self) -> bool:
        """Whether a window must wait for the piece before it."""

    def works(
        self, blocks: Iterator[Samples], latest: Callable[[], WindowResult]
    ) -> Iterator[Work[WindowResult]]:
        """The work that follows the `latest` piece, reading no further ahead than it needs."""

    def conclude(self, transcript: Transcript) -> Transcript: ...
