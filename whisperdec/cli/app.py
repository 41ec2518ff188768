"""The commands, and what each kind of failure exits with."""

import gc
import sys
from typing import Annotated

import typer

from whisperdec.cli import (
    align,
    convert,
    detect_language,
    export,
    listen,
    models,
    score,
    serve,
    tokenize,
    transcribe,
)
from whisperdec.cli.console import complain, open_closed_streams
from whisperdec.errors import OptionError, WhisperdecError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(epilog=transcribe.EXAMPLES)(transcribe.transcribe)
app.command(epilog=listen.EXAMPLES)(listen.listen)
app.command(epilog=serve.EXAMPLES)(serve.serve)
app.command(epilog=align.EXAMPLES)(align.align)
app.command(epilog=export.EXAMPLES)(export.export)
app.command(epilog=score.EXAMPLES)(score.score)
app.command(epilog=detect_language.EXAMPLES)(detect_language.detect_language)
app.command(epilog=convert.EXAMPLES)(convert.convert)
app.command(epilog=tokenize.EXAMPLES)(tokenize.tokenize)
app.command()(models.models)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("whisperdec", version("whisperdec"))
        raise typer.Exit


@app.callback()
def _whisperdec(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fast Whisper transcription, with times that follow the voice."""


def main() -> None:
    # Importing torch makes a million objects that last: collecting among them wastes start-up time.
    gc.set_threshold(200_000)
    open_closed_streams()
    # Subtitle formats are UTF-8 whatever the locale, also when redirected to a file.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (WhisperdecError, OSError) as error:
        complain(error)
        sys.exit(2 if isinstance(error, OptionError) else 1)
    finally:
        gc.freeze()
