"""`whisperdec align`"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from whisperdec.cli.console import progress_bar, report
from whisperdec.cli.flags import Formats, ModelName, Output, with_flags
from whisperdec.errors import OptionError
from whisperdec.layout import Layout
from whisperdec.options import Hardware, Options

EXAMPLES = """Examples:

whisperdec align talk.wav script.txt -o talk.vtt

whisperdec align film.mp4 late.srt -o film.srt"""


@with_flags
def align(
    audio: Annotated[str, typer.Argument(help="An audio or video file, or - for standard input.")],
    script: Annotated[Path, typer.Argument(help="Text with a segment a line, SRT or VTT.")],
    model: ModelName = None,
    output: Output = None,
    formats: Formats = None,
    *,
    options: Annotated[
        Options,
        "language",
        "multilingual",
        "initial_prompt",
        "aligner",
        "aligner_model",
        "audio_track",
        "batch_size",
        "encoding",
    ],
    layout: Layout,
    hardware: Hardware,
) -> None:
    """Time a script or re-time subtitles. With no -o or -f, print timed lines or the subtitles."""
    from whisperdec.cli.paths import check_outputs, files_behind, plan, refuse_early
    from whisperdec.export import timed_line
    from whisperdec.pipeline.script import NOT_SPOKEN, Script

    if Path(audio).is_dir():
        raise OptionError(f"{audio} is a folder: align takes one recording")
    text = Script.of(script, options.encoding)
    own_format = text.subtitles.format if text.subtitles else None
    formats = formats if output else formats or own_format
    read = [script, *files_behind(model, options)]
    (target,) = plan([audio], output, formats, layout, also_read=read)
    refuse_early([target], options)
    check_outputs(target, target.origin)

    from whisperdec.pipeline.model import Model

    loaded = Model(model, hardware)
    with progress_bar(1) as show:
        transcript = loaded.alignment(
            target.recording(), text, options, progress=partial(show, audio)
        )
    text.check_fit(transcript)
    # Only the first few are shown, and lines that are missing from the output matter most.
    skipped = sorted(transcript.skipped, key=lambda span: span.reason != NOT_SPOKEN)
    report(audio, replace(transcript, skipped=tuple(skipped)))

    for segment in () if target.outputs else transcript.segments:
        print(timed_line(segment))
    retime = own_format if layout == Layout() else None
    render = partial(target.render, transcript, layout=layout, track=options.audio_track)
    target.deliver(lambda f: text.retimed(transcript) if f == retime else render(f), target.origin)
