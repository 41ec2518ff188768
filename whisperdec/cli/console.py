"""The standard streams: messages and progress go to standard error."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from whisperdec.export.escaping import escape_controls
from whisperdec.records import NO_SPEECH
from whisperdec.transcript import Transcript

SKIPS_SHOWN = 5


def open_closed_streams() -> None:
    """Put the null device in the place of each standard stream that the caller has closed.

    Otherwise the next file to be opened would take its descriptor, and what is printed.
    """
    # In this order, each takes the lowest free descriptor, which is its own.
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:
            null = open(os.devnull, mode, encoding="utf-8")  # noqa: PTH123, SIM115
            os.set_inheritable(null.fileno(), True)
            setattr(sys, name, null)


def complain(problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}"
    try:
        print(f"whisperdec: {printable(str(problem))}", file=sys.stderr)
    except OSError:  # Nobody reads the messages any more, which is no reason to lose the work.
        with open(os.devnull, "wb") as null:  # noqa: PTH123
            os.dup2(null.fileno(), sys.stderr.fileno())


def print_json(content: object) -> None:
    print(escape_controls(json.dumps(content, ensure_ascii=False)), flush=True)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def report(name: str, transcript: Transcript) -> None:
    """Print what the transcript's text does not show, such as its notices."""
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
