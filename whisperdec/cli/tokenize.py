"""`whisperdec tokenize`"""

import re
from typing import Annotated

import typer

from whisperdec.cli.flags import with_flags
from whisperdec.errors import OptionError

EXAMPLES = """Examples:

whisperdec tokenize " Hello, world"

whisperdec tokenize --ids " um"

whisperdec tokenize --decode 2425,11,1002"""


@with_flags
def tokenize(
    text: Annotated[
        list[str], typer.Argument(help="Text, in which a leading space counts; or ids to decode.")
    ],
    model: Annotated[
        str, typer.Option("--model", "-m", help="The model whose vocabulary to use.")
    ] = "small",
    decode: Annotated[bool, typer.Option("--decode", help="Turn ids into text.")] = False,
    ids: Annotated[bool, typer.Option("--ids", help="Print only the ids, with commas.")] = False,
) -> None:
    """Show the tokens of a text, one a line, or the text of some tokens."""
    from whisperdec.model.checkpoints.metadata import load_tokenizer

    if decode and ids:
        raise OptionError("choose either --decode or --ids")
    given, tokenizer = " ".join(text), load_tokenizer(model)
    if decode:
        print(tokenizer.decode(_parse_ids(given, tokenizer.special.vocab_size), special=True))
    elif ids:
        print(*tokenizer.encode(given), sep=",")
    else:
        for token in tokenizer.encode(given):
            print(token, _quoted(tokenizer.token_bytes(token)), sep="\t")


def _parse_ids(text: str, vocab_size: int) -> list[int]:
    """Parse token ids. Brackets are ignored, so that a list can be pasted from Python or JSON."""
    items = re.findall(r"[^\s,\[\]]+", text)
    for item in items:
        if not (re.fullmatch(r"\d{1,9}", item) and int(item) < vocab_size):
            raise OptionError(f"{item!r} is not a token id: they run from 0 to {vocab_size - 1}")
    return [int(item) for item in items]


def _quoted(piece: bytes) -> str:
    """As Python writes it: text, or bytes where a character is split between tokens."""
    try:
        return repr(piece.decode())
    except UnicodeDecodeError:
        return repr(piece)
