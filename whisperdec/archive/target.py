"""A recording, and where its results go."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from whisperdec.archive.inputs import STANDARD_STREAM
from whisperdec.export import PAGE, render
from whisperdec.export.escaping import escape_controls
from whisperdec.files.outputs import NO_INPUTS, Inputs, is_stream, naming, write_text
from whisperdec.files.provenance import Origin
from whisperdec.layout import Layout
from whisperdec.transcript import Transcript


@dataclass(frozen=True)
class Target:
    source: str
    outputs: dict[str, Path | None]
    """The path for each format, or None for standard output. If empty, timed lines are printed."""
    inputs: Inputs = NO_INPUTS
    """The files that the command reads, which no output may overwrite."""

    @property
    def origin(self) -> Origin:
        """The source as recorded in its outputs' provenance. All pipes have the same origin."""
        piped = self.source == STANDARD_STREAM or self.is_piped
        return Origin("a pipe" if piped else os.path.realpath(self.source))

    @property
    def paths(self) -> list[Path]:
        return [path for path in self.outputs.values() if path]

    @property
    def is_piped(self) -> bool:
        """Whether the source can be read only once."""
        standard = self.source == STANDARD_STREAM
        return not sys.stdin.isatty() if standard else is_stream(Path(self.source))

    @property
    def is_resumable(self) -> bool:
        """Whether the source and the outputs are files, which a later run can check."""
        return bool(self.paths) and not (self.is_piped or any(map(is_stream, self.paths)))

    def recording(self) -> str | IO[bytes]:
        """The source, at its start. HTML output reads it twice, so a pipe is then copied first."""
        if PAGE not in self.outputs or not self.is_piped:
            return self.source
        self._copy.seek(0)
        return self._copy

    @cached_property
    def _copy(self) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the target)
        standard = self.source == STANDARD_STREAM
        with nullcontext(sys.stdin.buffer) if standard else Path(self.source).open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        # Error messages use a file object's name.
        copy.raw.name = "standard input" if standard else self.source  # type: ignore[attr-defined]
        return copy

    def check_names(self) -> None:
        """Raise if an output's name is too long, even if its folder does not exist yet."""
        for path in self.paths:
            with naming(path), suppress(FileNotFoundError):
                (nearest_folder(path.parent) / path.name).lstat()

    def render(
        self, transcript: Transcript, format: str, layout: Layout, track: int | None = None
    ) -> str:
        if format != PAGE:
            return render(transcript, format, layout)
        from whisperdec.audio.preview import preview

        return render(transcript, format, layout, lambda: preview(self.recording(), track=track))

    def deliver(self, text_in: Callable[[str], str], origin: Origin | None) -> None:
        """Write each output, given a function from its format to its text."""
        for format in self.outputs:
            self.write(format, text_in(format), origin)

    def write(self, format: str, text: str, origin: Origin | None, resume: bool = False) -> None:
        if path := self.outputs[format]:
            write_text(path, text, self.inputs, origin, resume=resume)
        else:
            print(escape_controls(text), end="", flush=True)


def nearest_folder(folder: Path) -> Path:
    """`folder` if it exists, or else its nearest ancestor that does."""
    return next(above for above in (folder, *folder.parents) if os.access(above, os.F_OK))
