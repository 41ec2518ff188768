"""One recording on its way through the loop: its audio, its jobs and its results so far."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from typing import TextIO, TypeAlias

from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE, Audio, Source
from whisperdec.decoding.request import Work
from whisperdec.errors import AudioError
from whisperdec.pipeline.inspection import tracing
from whisperdec.pipeline.recording.ending import Ending
from whisperdec.pipeline.recording.plan import Plan, WindowResult
from whisperdec.pipeline.recording.read_ahead import read_ahead
from whisperdec.pipeline.recording.seams import Seams
from whisperdec.records import END_OF_AUDIO, STOP_TEXT, Segment, Skipped
from whisperdec.transcript import Transcript


@dataclass(frozen=True)
class Resumed:
    """A source, with the window results of an earlier run with the same options."""

    source: Source
    results: Sequence[WindowResult]


@dataclass(frozen=True)
class Update:
    """Progress on the first recording that is not yet finished."""

    segments: tuple[Segment, ...] = ()
    fraction: float | None = None
    """How much of the recording is done, if its length is known."""
    result: WindowResult | None = None
    """A new window result, which a caller can store to resume from."""
    outcome: Transcript | AudioError | None = None
    """Set in the last update of each recording."""


Input: TypeAlias = "Source | Resumed | Audio"
"""What a recording is made from. An `Audio` that is passed in is left open."""


class Recording:
    def __init__(
        self, given: Input, sample_rate: int | None, plan: Plan, trace: TextIO | None, ahead: bool
    ) -> None:
        self.updates = deque[Update]()
        self.tasks = deque[tuple[int | None, Future[WindowResult]]]()
        self._plan, self._options, self._trace = plan, plan.prompter.options, trace
        self._ending = Ending(self._options.stop, plan.prompter.tokenizer)
        self._seams = Seams(plan.prompter.tokenizer)
        self._segments: list[Segment] = []
        self._skipped: list[Skipped] = []
        self._latest = defaultdict[int | None, WindowResult](WindowResult)
        self._works: Iterator[tuple[int | None, Work[WindowResult]]] | None = None
        self._error: AudioError | None = None
        self._samples, self._read_whole, self._finished = 0, False, False
        self._resources = ExitStack()

        source, results = (
            (given.source, given.results) if isinstance(given, Resumed) else (given, ())
        )
        try:
            self._audio = self._open(source, sample_rate)
        except AudioError as error:
            self._error = error
            return
        # Before any reading ahead, which begins after the latest result.
        for result in results:
            self._add(result, new=False)
        if self._ending.time is not None:
            return
        works = self._resources.enter_context(closing(self._all_works()))
        ahead &= not plan.sequential
        self._works = self._resources.enter_context(read_ahead(works)) if ahead else works

    @property
    def has_work(self) -> bool:
        return self._works is not None and not (self._plan.sequential and self.tasks)

    def give(self, submit: Callable[[Work[WindowResult]], Future[WindowResult]]) -> None:
        """Read the next window and submit its work, or find that there is none."""
        assert self._works
        try:
            channel, work = next(self._works)
        except (StopIteration, AudioError) as ending:
            self._error = ending if isinstance(ending, AudioError) else None
            self._stop_reading()
            return
        if self._trace:
            work = partial(tracing.traced, work, self._plan.prompter.tokenizer, self._audio.name)
        self.tasks.append((channel, submit(work)))

    def collect(self) -> None:
        """Turn the window results that are ready, in order, into updates."""
        while self.tasks and self.tasks[0][1].done():
            channel, task = self.tasks.popleft()
            result = task.result()
            if self._trace:
                self._trace.writelines(result.trace)
            self._add(replace(result, channel=channel, trace=()), new=True)
        if not (self._works or self.tasks or self._finished):
            self._finished = True
            self.updates.extend([Update(outcome=self._error)] if self._error else self._finish())

    def close(self) -> None:
        while self.tasks:
            self.tasks.pop()[1].cancel()
        self._stop_reading()

    def _open(self, source: "Source | Audio", sample_rate: int | None) -> Audio:
        if isinstance(source, Audio):
            return source
        audio = Audio(source, sample_rate, track=self._options.audio_track)
        return self._resources.enter_context(audio)

    def _stop_reading(self) -> None:
        self._works = None
        self._resources.close()

    def _all_works(self) -> Generator[tuple[int | None, Work[WindowResult]], None, None]:
        # A stream can gain channels midway, so they are counted as we go.
        numbers = takewhile(lambda number: number <= self._audio.channels, count(1))
        for channel in numbers if self._options.split_channels else [None]:
            latest = partial(self._latest.__getitem__, channel)
            for work in self._plan.works(self._blocks(channel), latest):
                yield channel, work

    def _blocks(self, channel: int | None) -> Iterator[Samples]:
        self._samples = 0
        for block in self._audio.blocks(channel):
            self._samples += len(block)
            yield block
        self._read_whole = True

    def _add(self, result: WindowResult, new: bool) -> None:
        self._latest[result.channel] = result
        self._skipped += [replace(span, channel=result.channel) for span in result.skipped]
        segments = self._keep(self._ending.released(self._seams.released(result)), result.channel)
        fraction = None
        if expected := self._audio.expected_duration:
            passes = self._audio.channels if result.channel else 1
            fraction = ((result.channel or 1) - 1 + min(result.until / expected, 1)) / passes
        # A channel's segments have no place in the order until all channels are done.
        self.updates.append(
            Update(() if result.channel else segments, fraction, result if new else None)
        )
        if self._ending.time is not None:
            self.close()

    def _keep(self, segments: Iterable[Segment], channel: int | None) -> tuple[Segment, ...]:
        words = self._options.gives_words
        kept = tuple(replace(s, channel=channel, words=s.words if words else ()) for s in segments)
        self._segments += kept
        return kept

    def _finish(self) -> Iterator[Update]:
        last = self._keep(self._ending.held, None)
        segments = tuple(sorted(self._segments, key=lambda segment: segment.start))
        yield Update(segments if self._options.split_channels else last, fraction=1.0)

        duration, notices = self._samples / SAMPLE_RATE, self._audio.notices.copy()
        if not self._read_whole:
            until = (result.until for result in self._latest.values())
            duration = max(duration, self._audio.expected_duration or 0, *until)
        elif late := [start for start, _ in self._options.clips if start and start >= duration]:
            notices.append(f"the clip from {late[0]:g} s lies past the end of the audio")
        stop = self._ending.time
        skipped = _joined(span for span in self._skipped if stop is None or span.start < stop)
        reason = END_OF_AUDIO if stop is None else STOP_TEXT
        transcript = Transcript(segments, None, duration, skipped, tuple(notices), reason)
        yield Update(outcome=self._plan.conclude(transcript))


def _joined(spans: Iterable[Skipped]) -> tuple[Skipped, ...]:
    """Merge adjacent spans with the same reason, such as music that took several windows."""
    joined: list[Skipped] = []
    for span in spans:
        if joined and joined[-1] == replace(span, start=joined[-1].start, end=span.start):
            span = replace(span, start=joined.pop().start)
        joined.append(span)
    return tuple(sorted(joined, key=lambda span: span.start))
