"""The finished windows of one recording, kept in the cache folder for a later run to resume from.

Its file is only added to, a line of JSON at a time, so a kill can spoil no more than one line.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from whisperdec.export.typed_json import plain, typed
from whisperdec.layout import Layout
from whisperdec.model.hub import cache_folder
from whisperdec.options import Options
from whisperdec.outputs import naming
from whisperdec.pipeline.plan import Piece
from whisperdec.provenance import RETENTION

WITHOUT_EFFECT = {"batch_size", "trace", "hotwords_file", "encoding"}
"""The options that leave a transcript as it is. A file's hotwords are among `hotwords`."""


@dataclass(frozen=True)
class _Progress:
    recipe: str
    number: int
    piece: Piece


@dataclass(frozen=True, slots=True)
class Journal:
    name: str
    recipe: str
    """A digest of the audio's size and age, and of all that its transcript depends on."""

    @classmethod
    def of(cls, source: Path, output: Path, settings: str) -> Self:
        """It is found by an output's name, which the recording's other formats share."""
        stat = source.stat()
        name = _digest(os.path.realpath(source), os.path.realpath(output.parent), output.stem)
        return cls(name, _digest(stat.st_size, stat.st_mtime_ns, settings))

    def add_piece(self, number: int, piece: Piece) -> None:
        entry = json.dumps(plain(_Progress(self._piece_recipe, number, piece)))
        _folder().mkdir(0o700, parents=True, exist_ok=True)  # Pieces hold what was said.
        with naming(self._path), self._path.open("a", encoding="ascii") as file:
            file.write("\n" + entry)  # The line before may have been torn.

    def pieces(self) -> list[Piece]:
        """The unbroken run of them from the start. Several runs may have added to it."""
        pieces: list[Piece] = []
        for entry in self._entries():
            if (entry.recipe, entry.number) == (self._piece_recipe, len(pieces)):
                pieces.append(entry.piece)
        return pieces

    def drop_pieces(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def output_recipe(self, layout: Layout) -> str:
        return _digest(self.recipe, layout)

    @property
    def _piece_recipe(self) -> str:
        # Another release may cut its windows elsewhere. Its finished outputs are still good.
        return _digest(self.recipe, _release())

    @property
    def _path(self) -> Path:
        return _folder() / f"{self.name}.pieces"

    def _entries(self) -> Iterator[_Progress]:
        with suppress(OSError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield typed(json.loads(line), _Progress)


def prune_journals() -> None:
    """Remove those of runs that nobody has come back to."""
    with suppress(OSError):
        for path in _folder().iterdir():
            if path.stat().st_mtime < time.time() - RETENTION:
                path.unlink()


def settings_of(model_identity: str, options: Options) -> str:
    given = {name: value for name, value in options.given.items() if name not in WITHOUT_EFFECT}
    return _digest(model_identity, sorted(given.items()))


def _digest(*values: Any) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _folder() -> Path:
    return cache_folder() / "resume"


@cache
def _release() -> str:
    return version("whisperdec")
