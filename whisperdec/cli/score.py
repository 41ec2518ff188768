"""`whisperdec score`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from whisperdec.cli.console import print_json
from whisperdec.cli.flags import ModelName, Report, with_flags
from whisperdec.errors import OptionError
from whisperdec.options import Hardware, Options

EXAMPLES = """Examples:

whisperdec score clip.wav "What I think is said."

whisperdec score talk.mp3 --text-file talk.srt -f json"""


@with_flags
def score(
    audio: Annotated[str, typer.Argument(help="An audio or video file, or - for standard input.")],
    text: Annotated[str | None, typer.Argument(help="What is said in it.")] = None,
    text_file: Annotated[
        Path | None, typer.Option(help="A TXT, SRT or VTT file that holds the text instead.")
    ] = None,
    model: ModelName = None,
    format: Report = "txt",
    *,
    options: Annotated[Options, "language", "task", "audio_track", "encoding"],
    hardware: Hardware,
) -> None:
    """Say how likely a text is for a recording: each token's log-probability, and perplexity."""
    from whisperdec.archive.target import Target
    from whisperdec.cli.paths import check_encoding, refuse_early
    from whisperdec.pipeline.script import Script, names_a_file

    if (text is None) == (text_file is None):
        raise OptionError("give the text, or --text-file")
    if text and names_a_file(text):
        raise OptionError(f"{text} would be scored as text: to read it, use --text-file")
    check_encoding(options, text_file)
    script = Script.of(text_file or text or "", options.encoding)
    refuse_early([Target(audio, {})], options)

    from whisperdec.pipeline.model import Model

    result = Model(model, hardware, options.task).score(audio, script, **options.given)
    if format == "json":
        totals = {"perplexity": result.perplexity, "logprob": result.logprob}
        print_json(totals | asdict(result))
        return
    for token in result.tokens:
        print(f"{token.logprob:9.3f} {token.id:6} {token.text!r}")
    print(f"{result.logprob:9.3f} in all; perplexity {result.perplexity:.3f}")
