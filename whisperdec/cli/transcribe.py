"""`whisperdec transcribe`"""

from dataclasses import replace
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
    *,
    options: Options,
    layout: Layout,
    hardware: Hardware,
) -> None:
    """Transcribe recordings. With no -o or -f, print timed lines as they come."""
    from whisperdec.cli.paths import plan
    from whisperdec.export import timed_line
    from whisperdec.tokenizer import language_code

    # All that can be refused without a model is refused before one is loaded.
    targets = plan(inputs, output, formats, layout)
    for name in options.languages:
        language_code(name)
    if len(targets) == 1:
        _check_exists(targets[0].source)
    options = _with_words_for(options, layout, {f for target in targets for f in target.outputs})

    from whisperdec.pipeline.model import Model

    loaded = Model(model, hardware, options.task)
    updates = loaded.updates([target.source for target in targets], options)
    failed = False
    with progress_bar(len(targets)) as show:
        for done, target in enumerate(targets):
            if len(targets) > 1 and not target.outputs:
                print(f"==> {target.source} <==")
            while (update := next(updates)).outcome is None:
                show(target.source, done + (update.fraction or 0))
                for segment in () if target.outputs else update.segments:
                    print(timed_line(segment), flush=True)
            try:
                if isinstance(update.outcome, AudioError):
                    raise update.outcome
                report(target.source, update.outcome)
                target.deliver(update.outcome, layout)
            except BrokenPipeError:
                raise
            except (AudioError, OSError) as error:
                complain(error)
                failed = True
    raise typer.Exit(int(failed))


def _check_exists(source: str) -> None:
    from pathlib import Path

    if source != "-" and not Path(source).exists():
        raise AudioError(f"cannot read {source}: No such file or directory")


def _with_words_for(options: Options, layout: Layout, formats: set[str]) -> Options:
    """Cues break at word times, so subtitles get them unasked."""
    from whisperdec.cli.paths import SUBTITLE_FORMATS

    wanted = layout.highlight_words or (
        options.preset != "reference" and formats & SUBTITLE_FORMATS
    )
    return replace(options, words=True) if wanted else options
