"""The interface between a preset and the schedule: a recording's jobs, and what each returns."""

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
    """The outcome for a recording from the end of the previous result up to `until` seconds.

    It holds all that later windows depend on, so a run can be resumed after any result.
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
    """The votes for the recording's language, from all windows so far."""
    overlapped: bool = False
    """Whether the next window begins with the end of this one, as a lead-in."""
    lead_in: Word | None = None
    """The last word of the lead-in, as this window decoded it, if there is one."""


class Plan(Protocol):
    @property
    def prompter(self) -> Prompter: ...

    @property
    def sequential(self) -> bool:
        """Whether a window must wait for the result of the one before it."""

    def works(
        self, blocks: Iterator[Samples], latest: Callable[[], WindowResult]
    ) -> Iterator[Work[WindowResult]]:
        """Yield the work that follows the `latest` result, reading no more audio than it needs."""

    def conclude(self, transcript: Transcript) -> Transcript: ...
