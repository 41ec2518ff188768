"""Where each recording's results go, all settled before any work starts."""

import errno
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from whisperdec.archive.inputs import STANDARD_STREAM, listed, recordings
from whisperdec.archive.target import Target, nearest_folder
from whisperdec.errors import AudioError, OptionError
from whisperdec.export import FORMATS, PAGE, TEXT_FORMATS, format_of
from whisperdec.export.atomic import is_stream
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.tokenizer import language_code

FOLDER_FORMAT = "srt"
SUBTITLE_FORMATS = {"srt", "vtt", "ass", "lrc"}
WORD_FORMATS = {*SUBTITLE_FORMATS, PAGE}
"""Cues break at word times and a page plays from them, so these get them unasked."""
JOINABLE_FORMATS = {"txt", "json"}
"""Several of these in a row on standard output can still be read."""


def plan(
    inputs: Sequence[str],
    output: str | None,
    format_list: str | None,
    layout: Layout,
    files_from: str | None = None,
) -> list[Target]:
    formats = _formats(format_list)
    if files_from == STANDARD_STREAM and STANDARD_STREAM in inputs:
        raise OptionError("standard input cannot hold both a list and a recording")
    found = dict(pair for name in inputs for pair in recordings(name))
    if files_from is not None:
        found.update(listed(files_from))
    if not found:
        raise OptionError("name a recording or a folder, or list some with --files-from")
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
    check_outputs(targets, [*found, *filter(None, [files_from])])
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
    paths = [path for target in targets for path in target.paths]
    read = set(map(os.path.realpath, inputs))
    for path in paths:
        if os.path.realpath(path) in read:
            raise OptionError(f"{path} is an input, and will not be overwritten")
    # A device or a pipe is written in place, so its folder does not matter.
    for folder in map(nearest_folder, {path.parent for path in paths if not is_stream(path)}):
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise OSError(errno.EACCES, "not a folder that can be written to", str(folder))


def check_trace(trace: Path, targets: list[Target], files_from: str | None) -> None:
    """The trace is written in place, so it would also spoil a file that it is a hard link to."""
    names = (name for target in targets for name in (target.source, *map(str, target.paths)))
    real = os.path.realpath(trace)
    for name in [*names, *filter(None, [files_from])]:
        with suppress(OSError):
            if os.path.realpath(name) == real or trace.samefile(name):
                raise OptionError(f"--trace would overwrite {name}")


def _formats(format_list: str | None) -> list[str]:
    names = [] if format_list is None else [n.strip().lower() for n in format_list.split(",")]
    if unknown := [name for name in names if name not in (*FORMATS, "all")]:
        raise OptionError(f"unknown format {unknown[0]!r}; choose from {', '.join(FORMATS)}")
    return list(dict.fromkeys(f for n in names for f in (TEXT_FORMATS if n == "all" else [n])))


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
