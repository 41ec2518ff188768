"""Which recordings to read and where each result goes, all settled before any work starts."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from whisperdec.errors import AudioError, OptionError
from whisperdec.export import FORMATS, PAGE, TEXT_FORMATS, format_of, render
from whisperdec.export.atomic import write_atomically
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.tokenizer import language_code
from whisperdec.transcript import Transcript

STANDARD_STREAM = "-"
FOLDER_FORMAT = "srt"
SUBTITLE_FORMATS = {"srt", "vtt", "ass", "lrc"}
WORD_FORMATS = {*SUBTITLE_FORMATS, PAGE}
"""Cues break at word times and a page plays from them, so these get them unasked."""
JOINABLE_FORMATS = {"txt", "json"}
"""Several of these in a row on standard output can still be read."""
MEDIA_SUFFIX = re.compile(
    r"\.(3gp|aac|ac3|aif[cf]?|amr|ape|au|avi|caf|flac|flv|m2ts|m4[abv]|mk[av]|mov|mp[234g]|mpeg"
    r"|mpga|m?ts|og[agv]|opus|spx|w64|wav|webm|wm[av]|wv)",
    re.IGNORECASE,
)
"""What counts as a recording in a folder. A file that is named is always tried."""


@dataclass(frozen=True)
class Target:
    source: str
    outputs: dict[str, Path | None]
    """By format. No path means standard output, and no entry at all means timed lines."""

    def recording(self) -> str | IO[bytes]:
        """The source, to be read from its start. A page reads it again, so a pipe is copied."""
        if PAGE not in self.outputs or not _is_pipe(self.source):
            return self.source
        self._copy.seek(0)
        return self._copy

    @cached_property
    def _copy(self) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the target)
        standard = self.source == STANDARD_STREAM
        with nullcontext(sys.stdin.buffer) if standard else Path(self.source).open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        # Errors call a file object by its name.
        copy.raw.name = "standard input" if standard else self.source  # type: ignore[attr-defined]
        return copy

    def render(
        self, transcript: Transcript, format: str, layout: Layout, track: int | None = None
    ) -> str:
        if format != PAGE:
            return render(transcript, format, layout)
        from whisperdec.audio.preview import preview

        return render(transcript, format, layout, lambda: preview(self.recording(), track=track))

    def deliver(self, text_in: Callable[[str], str]) -> None:
        """Write each output, given a function from its format to its text."""
        for format, path in self.outputs.items():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, text_in(format))
            else:
                print(text_in(format), end="", flush=True)


def plan(
    inputs: list[str], output: str | None, format_list: str | None, layout: Layout
) -> list[Target]:
    formats = _formats(format_list)
    found = dict(pair for name in inputs for pair in _recordings(name))
    if output in (None, STANDARD_STREAM):
        if len(formats) > 1 or (len(found) > 1 and set(formats) - JOINABLE_FORMATS):
            raise OptionError("that makes several files: name a folder for them with -o")
        targets = [Target(source, dict.fromkeys(formats)) for source in found]
    elif _names_a_file(output := str(output)):
        if len(found) > 1 or len(formats) > 1:
            raise OptionError(f"that makes several files: -o must be a folder, not {output}")
        targets = [
            Target(source, {_file_format(output, formats): Path(output)}) for source in found
        ]
    else:
        targets = [
            Target(source, {f: Path(output, f"{stem}.{f}") for f in formats or [FOLDER_FORMAT]})
            for source, stem in zip(found, _distinct_stems(list(found.values())), strict=True)
        ]
    if layout != Layout() and SUBTITLE_FORMATS.isdisjoint(targets[0].outputs):
        raise OptionError("subtitle options need a subtitle format: add -f srt, vtt, ass or lrc")
    check_outputs(targets, list(found))
    return targets


def refuse_early(targets: list[Target], options: Options) -> None:
    """Spare the user the wait for a model, where we can already tell that the call will fail."""
    for name in options.languages:
        language_code(name)
    source = targets[0].source
    if len(targets) == 1 and source != STANDARD_STREAM and not Path(source).exists():
        raise AudioError(f"cannot read {source}: No such file or directory")


def check_color(targets: list[Target]) -> None:
    from rich.console import Console

    if targets[0].outputs:
        raise OptionError("--color tints the timed lines, and with -o or -f none are printed")
    if not Console().is_terminal:
        raise OptionError("--color needs a terminal; set FORCE_COLOR=1 to send it down a pipe")


def check_outputs(targets: list[Target], inputs: list[str]) -> None:
    paths = [path for target in targets for path in target.outputs.values() if path]
    read = {Path(name).resolve() for name in inputs}
    for path in paths:
        if path.resolve() in read:
            raise OptionError(f"{path} is an input, and will not be overwritten")
    # A device or a pipe is written in place, so its folder does not matter.
    for folder in {path.parent for path in paths if path.is_file() or not path.exists()}:
        nearest = next(parent for parent in (folder, *folder.parents) if parent.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise OSError(errno.EACCES, "not a folder that can be written to", str(nearest))


def _formats(format_list: str | None) -> list[str]:
    names = [] if format_list is None else [n.strip().lower() for n in format_list.split(",")]
    if unknown := [name for name in names if name not in (*FORMATS, "all")]:
        raise OptionError(f"unknown format {unknown[0]!r}; choose from {', '.join(FORMATS)}")
    return list(dict.fromkeys(f for n in names for f in (TEXT_FORMATS if n == "all" else [n])))


def _is_pipe(source: str) -> bool:
    return not sys.stdin.isatty() if source == STANDARD_STREAM else Path(source).is_fifo()


def _recordings(name: str) -> Iterator[tuple[str, Path]]:
    """Each source, with its path relative to an output folder."""
    path = Path(name)
    if name == STANDARD_STREAM:
        yield name, Path("stdin")
    elif not (name and path.is_dir()):
        yield name, Path(path.name or "audio")
    else:
        # Hidden files include the "._talk.mp3" that macOS leaves beside each real one.
        media = [
            file for file in sorted(path.rglob("[!.]*")) if MEDIA_SUFFIX.fullmatch(file.suffix)
        ]
        if not (files := [file for file in media if not file.is_dir()]):
            raise OptionError(f"found no audio or video files in {name}")
        yield from ((str(file), file.relative_to(path)) for file in files)


def _names_a_file(output: str) -> bool:
    path = Path(output)
    if output.endswith(("/", os.sep)) or path.is_dir():
        return False
    return path.exists() or path.suffix[1:2].isalpha()


def _file_format(output: str, formats: list[str]) -> str:
    named = Path(output).suffix[1:].lower()
    if formats and named in FORMATS and named != formats[0]:
        raise OptionError(f"-f {formats[0]} does not match the extension of {output}")
    return formats[0] if formats else format_of(output)


def _distinct_stems(paths: list[Path]) -> list[str]:
    """Names that clash keep their extension, and then get a number. Some disks ignore case."""
    stems = [str(path.with_suffix("")) for path in paths]
    uses = Counter(map(str.casefold, stems))
    taken = {stem for stem, count in uses.items() if count == 1}
    last_number = Counter[str]()
    for index, path in enumerate(paths):
        if uses[stems[index].casefold()] > 1:
            stem = str(path)
            while stem.casefold() in taken:
                last_number[str(path)] += 1
                stem = f"{path}-{last_number[str(path)] + 1}"
            taken.add(stem.casefold())
            stems[index] = stem
    return stems
