"""`whisperdec transcribe`"""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from whisperdec.cli.console import complain, progress_bar, report
from whisperdec.cli.flags import Formats, ModelName, Output, with_flags
from whisperdec.errors import AudioError
from whisperdec.layout import Layout
from whisperdec.options import Hardware, Options

EXAMPLES = """Examples:

whisperdec transcribe audio.wav

whisperdec transcribe film.mp4 -o film.srt

whisperdec transcribe *.mp3 talks/ -o out -f srt,json"""


@with_flags
def transcribe(
    inputs: Annotated[
        list[str], typer.Argument(help="Audio or video files, folders, or - for standard input.")
    ],
    model: ModelName = None,
    output: Output = None,
    formats: Formats = None,
    color: Annotated[
        bool, typer.Option("--color", help="Tint the words of the timed lines by confidence.")
    ] = False,
    *,
    options: Options,
    layout: Layout,
    hardware: Hardware,
) -> None:
    """Transcribe recordings. With no -o or -f, print timed lines as they come."""
    from whisperdec.cli.paths import WORD_FORMATS, check_color, plan, refuse_early
    from whisperdec.export import timed_line

    targets = plan(inputs, output, formats, layout)
    refuse_early(targets, options)
    if color:
        check_color(targets)
    word_lines = options.gives_words
    wanted = not WORD_FORMATS.isdisjoint(targets[0].outputs)
    if color or layout.highlight_words or (wanted and options.preset != "reference"):
        options = replace(options, words=True)

    from whisperdec.pipeline.model import Model

    loaded = Model(model, hardware, options.task)
    updates = loaded.updates([target.recording() for target in targets], options)
    failed = False
    with progress_bar(len(targets)) as show:
        for done, target in enumerate(targets):
            if len(targets) > 1 and not target.outputs:
                print(f"==> {target.source} <==")
            while (update := next(updates)).outcome is None:
                show(target.source, done + (update.fraction or 0))
                for segment in () if target.outputs else update.segments:
                    words = ("    " + timed_line(w, color) for w in segment.words if word_lines)
                    print(timed_line(segment, color), *words, sep="\n", flush=True)
            try:
                if isinstance(update.outcome, AudioError):
                    raise update.outcome
                report(target.source, update.outcome)
                target.deliver(
                    partial(target.render, update.outcome, layout=layout, track=options.audio_track)
                )
            except BrokenPipeError:
                raise
            except (AudioError, OSError) as error:
                complain(error)
                failed = True
    raise typer.Exit(int(failed))
