"""`whisperdec transcribe`"""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whisperdec.cli.console import complain, printable, progress_bar, report
from whisperdec.cli.flags import Formats, ModelName, Output, with_flags
from whisperdec.errors import OptionError
from whisperdec.extras import require
from whisperdec.layout import Layout
from whisperdec.options import Hardware, Options
from whisperdec.transcript import Transcript

if TYPE_CHECKING:
    from collections.abc import Iterator

    from whisperdec.archive.backlog import ItemUpdate
    from whisperdec.archive.run import Run
    from whisperdec.archive.target import Target
    from whisperdec.cluster.pool import Pool

EXAMPLES = """Examples:

whisperdec transcribe audio.wav

whisperdec transcribe film.mp4 -o film.srt

whisperdec transcribe talk.mp3 --preset accurate --hotwords "Nguyen, Kubernetes"

whisperdec transcribe *.mp3 talks/ -o out -f srt,json --resume"""

INTERRUPTED = 130

_option = partial(typer.Option, rich_help_panel="Archives")


@with_flags
def transcribe(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(help="Audio or video files, folders, or - for standard input."),
    ] = None,
    model: ModelName = None,
    output: Output = None,
    formats: Formats = None,
    color: Annotated[
        bool, typer.Option("--color", help="Tint the words of the timed lines by confidence.")
    ] = False,
    files_from: Annotated[
        str | None, _option(metavar="LIST", help="More inputs, one a line; - is standard input.")
    ] = None,
    resume: Annotated[
        bool, _option("--resume", help="Skip what an earlier run did, also inside a recording.")
    ] = False,
    workers: Annotated[
        int | None, _option(min=1, help="Share the files among this many workers.")
    ] = None,
    ray_address: Annotated[
        str | None, _option(help="Join this Ray cluster: auto, or its head's host:port.")
    ] = None,
    *,
    options: Options,
    layout: Layout,
    hardware: Hardware,
) -> None:
    """Transcribe recordings. With no -o or -f, print timed lines as they come."""
    from whisperdec.cli import paths

    paths.check_encoding(options, files_from)
    read = paths.files_behind(model, options)
    targets = paths.plan(
        inputs or [], output, formats, layout, files_from, encoding=options.encoding, also_read=read
    )
    paths.refuse_early(targets, options)
    for target in targets:
        paths.check_outputs(target, target.origin, resume)
    if color:
        paths.check_color(targets)
    if options.trace:
        paths.check_trace(Path(options.trace), targets)
    if resume and not all(target.is_resumable for target in targets):
        raise OptionError("--resume needs files to look at: give -o, and use no pipe or device")
    if pooled := workers is not None or ray_address is not None:
        _check_pool(targets, options, hardware)
    if ray_address is not None:
        require("ray")
    word_lines = options.gives_words
    wanted = not paths.WORD_FORMATS.isdisjoint(targets[0].outputs)
    if color or layout.highlight_words or (wanted and options.bundle.cuts_at_pauses):
        options = replace(options, words=True)

    from whisperdec.archive.backlog import in_order
    from whisperdec.archive.run import Run
    from whisperdec.archive.transcriber import Transcriber

    with ExitStack() as stack:
        transcriber: Transcriber | Pool
        if pooled:
            from whisperdec.cluster.connection import pool

            transcriber = stack.enter_context(
                pool(ray_address, workers, model, hardware, options.task)
            )
        else:
            transcriber = Transcriber(model, hardware, options.task)
        run = Run(targets, options, layout, complain, resume)
        items = run.items(transcriber.identity)
        updates = stack.enter_context(closing(transcriber.process(items, options)))
        status = _finish(
            run, updates if targets[0].paths else in_order(items, updates), color, word_lines
        )
    raise typer.Exit(status)


def _check_pool(targets: "list[Target]", options: Options, hardware: Hardware) -> None:
    options.refuse("workers", "trace")
    if hardware.device not in (None, "cpu", "cuda"):
        raise OptionError("each worker takes its own GPU: --device can be cpu or cuda")
    if any(target.is_piped for target in targets):
        raise OptionError("workers take files: save the pipe's recording as one")


def _finish(run: "Run", updates: "Iterator[ItemUpdate]", color: bool, word_lines: bool) -> int:
    """See the run through, say how it ended, and give the exit status."""
    try:
        _follow(run, updates, color, word_lines)
        status = int(run.tally["failed"] > 0)
    except BrokenPipeError:
        raise
    except OSError as error:
        complain(error)
        status = 1
    except KeyboardInterrupt:
        status = INTERRUPTED
    if run.left and run.targets[0].paths:
        complain(f"stopped with {run.summary}; add --resume to carry on")
    elif len(run.targets) > 1:
        complain(run.summary)
    return status


def _follow(run: "Run", updates: "Iterator[ItemUpdate]", color: bool, word_lines: bool) -> None:
    from whisperdec.export import timed_line

    fractions: dict[str, float] = {}
    with progress_bar(len(run.targets)) as show:
        for each in updates:
            target, update = each.item.target, each.update
            if not target.outputs:
                if len(run.targets) > 1 and target.source not in fractions:
                    print(f"==> {printable(target.source)} <==")
                for segment in update.segments:
                    words = ("    " + timed_line(w, color) for w in segment.words if word_lines)
                    print(timed_line(segment, color), *words, sep="\n", flush=True)
            if isinstance(update.outcome, Transcript):
                report(target.source, update.outcome)
            run.save(each)
            fractions[target.source] = update.fraction or 0
            if update.outcome is not None:
                del fractions[target.source]
            show(target.source, len(run.targets) - run.left + sum(fractions.values()))
