"""`whisperdec export`"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from whisperdec.cli.flags import Formats, Output, with_flags
from whisperdec.errors import OptionError
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.transcript import Transcript

EXAMPLES = """Examples:

whisperdec export talk.json -o talk.vtt --max-line-width 32

whisperdec export talk.json -o talk.html --audio talk.mp3"""


@with_flags
def export(
    transcript: Annotated[
        str, typer.Argument(help="A JSON file from whisperdec or openai-whisper.")
    ],
    output: Output = None,
    formats: Formats = None,
    audio: Annotated[
        str | None, typer.Option(help="For html: the recording, or - for standard input.")
    ] = None,
    audio_track: Annotated[int | None, typer.Option(min=1, help="Of --audio, from 1.")] = None,
    *,
    options: Annotated[Options, "encoding"],
    layout: Layout,
) -> None:
    """Lay out a saved transcript again. With no -o or -f, print SRT."""
    from whisperdec.cli.paths import check_outputs, plan
    from whisperdec.export import PAGE
    from whisperdec.files.provenance import origin_of

    loaded = Transcript.load(transcript, encoding=options.encoding)
    formats = formats if output else formats or "srt"
    (target,) = plan([transcript], output, formats, layout, also_read=[audio])
    if audio is not None:
        if PAGE not in target.outputs:
            raise OptionError("only html holds audio: add -f html, or drop --audio")
        target = replace(target, source=audio)
    elif PAGE in target.outputs:
        raise OptionError("html holds the recording too: name it with --audio")
    origin = origin_of(Path(transcript))
    check_outputs(target, origin)
    target.deliver(partial(target.render, loaded, layout=layout, track=audio_track), origin)
