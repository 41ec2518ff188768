"""The finished windows of one recording, kept in the cache folder for a later run to resume from.

The file is append-only JSON Lines, so a kill can corrupt at most one line.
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
from whisperdec.files.outputs import naming
from whisperdec.files.provenance import RETENTION
from whisperdec.layout import Layout
from whisperdec.model.checkpoints.hub import cache_folder
from whisperdec.options import Options
from whisperdec.pipeline.recording.plan import WindowResult

IGNORED_OPTIONS = {"batch_size", "trace", "hotwords_file", "encoding"}
"""Options that do not affect a transcript. `hotwords` already includes those from a file."""


@dataclass(frozen=True)
class _Entry:
    recipe: str
    number: int
    result: WindowResult


@dataclass(frozen=True, slots=True)
class Journal:
    name: str
    recipe: str
    """A digest of the audio's size and modification time, the model and the options."""

    @classmethod
    def of(cls, source: Path, output: Path, settings: str) -> Self:
        """The journal for `source` and `output`. Outputs that differ only in format share one."""
        stat = source.stat()
        name = _digest(os.path.realpath(source), os.path.realpath(output.parent), output.stem)
        return cls(name, _digest(stat.st_size, stat.st_mtime_ns, settings))

    def add_result(self, number: int, result: WindowResult) -> None:
        entry = json.dumps(plain(_Entry(self._result_recipe, number, result)))
        _folder().mkdir(0o700, parents=True, exist_ok=True)  # Private: it holds transcripts.
        with naming(self._path), self._path.open("a", encoding="ascii") as file:
            file.write("\n" + entry)  # A kill may have cut the previous line short.

    def results(self) -> list[WindowResult]:
        """The consecutive finished windows from the start, whichever runs recorded them."""
        results: list[WindowResult] = []
        for entry in self._entries():
            if (entry.recipe, entry.number) == (self._result_recipe, len(results)):
                results.append(entry.result)
        return results

    def drop_results(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def output_recipe(self, layout: Layout) -> str:
        """A digest of all that an output file depends on."""
        return _digest(self.recipe, layout)

    @property
    def _result_recipe(self) -> str:
        # Another release may cut its windows elsewhere. Its finished outputs are still good.
        return _digest(self.recipe, _release())

    @property
    def _path(self) -> Path:
        return _folder() / f"{self.name}.pieces"

    def _entries(self) -> Iterator[_Entry]:
        with suppress(OSError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield typed(json.loads(line), _Entry)


def prune_journals() -> None:
    """Delete the journals that have not been written to within the retention period."""
    with suppress(OSError):
        for path in _folder().iterdir():
            if path.stat().st_mtime < time.time() - RETENTION:
                path.unlink()


def settings_digest(model_identity: str, options: Options) -> str:
    """A digest of the model and of the options that affect a transcript."""
    given = {name: value for name, value in options.given.items() if name not in IGNORED_OPTIONS}
    return _digest(model_identity, sorted(given.items()))


def _digest(*values: Any) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _folder() -> Path:
    return cache_folder() / "resume"


@cache
def _release() -> str:
    return version("whisperdec")
