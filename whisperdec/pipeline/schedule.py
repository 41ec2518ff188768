"""Many recordings through one loop, with the results handed on in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from whisperdec.audio.source import Audio
from whisperdec.decoding.loop import Job, Loop
from whisperdec.decoding.slot import Slot
from whisperdec.errors import AudioError
from whisperdec.transcript import Segment, Skipped, Transcript


@dataclass(frozen=True)
class Piece:
    """What became of a recording from the last piece up to `until` seconds."""

    until: float
    segments: tuple[Segment, ...] = ()
    skipped: tuple[Skipped, ...] = ()


Work = Callable[[Callable[[Piece], None], Slot], Job[None]]
"""Makes a job from a function that takes its pieces, and a slot."""

Plan = Callable[[Audio], Iterator[Work]]
"""Reads a recording, no further ahead than each piece of work needs."""


@dataclass(frozen=True)
class Update:
    """News of the first recording that is not yet finished."""

    segments: tuple[Segment, ...] = ()
    fraction: float | None = None
    """How much of the recording is done, if its length is known."""
    outcome: Transcript | AudioError | None = None
    """Set in the last update of each recording."""


@dataclass
class _Task:
    """A place in the order of the output."""

    updates: deque[Callable[[], Update]] = field(default_factory=deque)
    done: bool = False


class _Recording:
    def __init__(self, audio: Audio) -> None:
        self.audio = audio
        self.pieces: list[Piece] = []

    def run(self, work: Work, task: _Task, slot: Slot) -> Job[None]:
        yield from work(lambda piece: task.updates.append(partial(self._add, piece)), slot)
        task.done = True

    def _add(self, piece: Piece) -> Update:
        self.pieces.append(piece)
        expected = self.audio.expected_duration
        return Update(piece.segments, min(piece.until / expected, 1) if expected else None)

    def finish(self, conclude: Callable[[Transcript], Transcript]) -> Update:
        transcript = Transcript(
            segments=tuple(segment for piece in self.pieces for segment in piece.segments),
            language=None,
            duration=self.pieces[-1].until if self.pieces else 0.0,
            skipped=_joined(span for piece in self.pieces for span in piece.skipped),
            notices=tuple(self.audio.notices),
        )
        return Update(outcome=conclude(transcript))


def run(
    openers: Iterable[Callable[[], Audio]],
    plan: Plan,
    conclude: Callable[[Transcript], Transcript],
    loop: Loop,
) -> Iterator[Update]:
    tasks: deque[_Task] = deque()
    for open_audio in openers:
        try:
            with open_audio() as audio:
                recording = _Recording(audio)
                for work in plan(audio):
                    tasks.append(_Task())
                    loop.start(partial(recording.run, work, tasks[-1]))
                    yield from _ready(tasks)
                    while not loop.free:
                        loop.step()
                        yield from _ready(tasks)
            ending = partial(recording.finish, conclude)
        except AudioError as error:
            ending = partial(Update, outcome=error)
        tasks.append(_Task(deque([ending]), done=True))
        yield from _ready(tasks)
    while loop.rows:
        loop.step()
        yield from _ready(tasks)


def _joined(spans: Iterable[Skipped]) -> tuple[Skipped, ...]:
    """One span for a stretch, such as a piece of music, that took several windows."""
    joined: list[Skipped] = []
    for span in spans:
        if joined and joined[-1] == replace(span, start=joined[-1].start, end=span.start):
            span = replace(span, start=joined.pop().start)
        joined.append(span)
    return tuple(joined)


def _ready(tasks: deque[_Task]) -> Iterator[Update]:
    while tasks:
        while tasks[0].updates:
            yield tasks[0].updates.popleft()()
        if not tasks[0].done:
            return
        tasks.popleft()
