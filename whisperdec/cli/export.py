"""`whisperdec export`"""

from functools import partial
from typing import Annotated

import typer

from whisperdec.cli.flags import Formats, Output, with_flags
from whisperdec.layout import Layout
from whisperdec.transcript import Transcript


@with_flags
def export(
    transcript: Annotated[
        str, typer.Argument(help="A JSON file from whisperdec or openai-whisper.")
    ],
    output: Output = None,
    formats: Formats = None,
    *,
    layout: Layout,
) -> None:
    """Lay out a saved transcript again. With no -o or -f, print SRT."""
    from whisperdec.cli.paths import plan
    from whisperdec.export import render

    loaded = Transcript.load(transcript)
    (target,) = plan([transcript], output, formats if output else formats or "srt", layout)
    target.deliver(partial(render, loaded, layout=layout))
