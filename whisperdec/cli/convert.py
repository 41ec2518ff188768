"""`whisperdec convert`"""

from typing import Annotated

import typer

from whisperdec.cli.console import printable
from whisperdec.cli.flags import with_flags
from whisperdec.model.checkpoints.converted import Precision

EXAMPLES = """Examples:

whisperdec convert small -o small.safetensors

whisperdec convert ./fine-tuned -o tuned.safetensors --precision q4_1"""


@with_flags
def convert(
    model: Annotated[
        str, typer.Argument(help="A size such as base, a hub id, a folder or a file.")
    ],
    output: Annotated[str, typer.Option("--output", "-o", help="The file to write.")],
    precision: Annotated[
        Precision, typer.Option(help="How weights are stored. q4_1 is the better 4-bit form.")
    ] = "int8",
) -> None:
    """Save a model as one small file, which -m FILE loads with no network."""
    from rich.filesize import decimal

    from whisperdec.model.checkpoints import converting

    path = converting.convert(model, output, precision=precision)
    print(f"{printable(str(path))}: {precision}, {decimal(path.stat().st_size)}")
