"""Messages and progress, on standard error."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from whisperdec.transcript import NO_SPEECH, Transcript

SKIPS_SHOWN = 5


def complain(problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}"
    print(f"whisperdec: {printable(str(problem))}", file=sys.stderr)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def report(name: str, transcript: Transcript) -> None:
    """Say what the transcript's text does not."""
    for notice in transcript.notices:
        complain(f"{name}: {notice}")
    sounds = defaultdict[int | None, float](float)
    for span in transcript.skipped:
        if span.reason == NO_SPEECH:
            sounds[span.channel] += span.end - span.start
    for channel, seconds in sounds.items():
        complain(f"{name}: skipped {seconds:.1f} s of {NO_SPEECH}{_in(channel)}")
    others = [span for span in transcript.skipped if span.reason != NO_SPEECH]
    for span in others[:SKIPS_SHOWN]:
        text = f": {span.text.strip()[:60]!r}" if span.text else ""
        where = f"{span.start:.1f}-{span.end:.1f} s{_in(span.channel)}"
        complain(f"{name}: skipped {where} ({span.reason}){text}")
    if (more := len(others) - SKIPS_SHOWN) > 0:
        complain(f"{name}: skipped {more} more; JSON output lists them all")


def _in(channel: int | None) -> str:
    return f" in channel {channel}" if channel else ""


@contextmanager
def progress_bar(recordings: int) -> Iterator[Callable[[str, float], None]]:
    """Gives a function to call with a name and how many recordings are done, fractions too."""
    if not sys.stderr.isatty():
        yield lambda name, done: None
        return
    from rich import progress
    from rich.console import Console

    name_column = progress.TextColumn("{task.description}", markup=False)
    _, *columns = progress.Progress.get_default_columns()
    with progress.Progress(
        name_column,
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=2,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=recordings)
        yield lambda name, done: bar.update(task, description=printable(name), completed=done)
