"""Where each recording's results go, all settled before any work starts."""

import errno
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from whisperdec.archive.inputs import STANDARD_STREAM, listed, recordings
from whisperdec.archive.target import Target, nearest_folder
from whisperdec.errors import AudioError, KeptError, OptionError
from whisperdec.export import FORMATS, PAGE, TEXT_FORMATS, format_of
from whisperdec.files import outputs
from whisperdec.files.outputs import Inputs, is_stream
from whisperdec.files.provenance import Origin
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.tokenizer import language_code

STANDARD_INPUT = 0
FOLDER_FORMAT = "srt"
SUBTITLE_FORMATS = {"srt", "vtt", "ass", "lrc"}
WORD_FORMATS = {*SUBTITLE_FORMATS, PAGE}
"""Formats that get word times unasked: cues break at them, and a page plays from them."""
JOINABLE_FORMATS = {"txt", "json"}
"""Formats that stay readable when several files follow each other on standard output."""


def plan(
    inputs: Sequence[str],
    output: str | None,
    format_list: str | None,
    layout: Layout,
    files_from: str | None = None,
    *,
    encoding: str | None = None,
    also_read: Iterable[str | Path | None] = (),
) -> list[Target]:
    """A target for each recording. `also_read` are the command's other input files."""
    formats = _formats(format_list)
    if files_from == STANDARD_STREAM and STANDARD_STREAM in inputs:
        raise OptionError("standard input cannot hold both a list and a recording")
    found = dict(pair for name in inputs for pair in recordings(name))
    if files_from is not None:
        found.update(listed(files_from, encoding))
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
    _check_folders([path for target in targets for path in target.paths])
    read = Inputs([*found, files_from, *also_read, STANDARD_INPUT])
    return [replace(target, inputs=read) for target in targets]


def files_behind(model: str | None, options: Options) -> Iterator[str | Path | None]:
    """The text files that a model and its options read. Weights are never replaced by text."""
    yield options.hotwords_file
    for folder in filter(None, [model, options.aligner_model]):
        with suppress(OSError, RuntimeError):  # Loading it will tell why.
            yield from Path(folder).expanduser().glob("*.json")


def refuse_early(targets: list[Target], options: Options) -> None:
    """Raise before a model is loaded, if it is already clear that the call will fail."""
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


def check_outputs(target: Target, origin: Origin | None, resume: bool = False) -> None:
    """Raise if an output may not be replaced. A resumed run skips files to be kept instead."""
    for path in target.paths:
        with suppress(*[KeptError] if resume else []):
            outputs.check(path, target.inputs, None if resume else origin)


def check_trace(trace: Path, targets: list[Target]) -> None:
    for path in (path for target in targets for path in target.paths):
        if os.path.realpath(path) == os.path.realpath(trace):
            raise OptionError(f"--trace would overwrite {path}")
    outputs.check(trace, targets[0].inputs, outputs.TRACE)


def check_encoding(options: Options, *text_files: str | Path | None) -> None:
    """Refuse `encoding` with no file to read: the user has taken it for the outputs' encoding."""
    if not any([options.hotwords_file, *text_files]):
        options.refuse("no text file to read: outputs are always UTF-8", "encoding")


def _check_folders(paths: list[Path]) -> None:
    # A device or a pipe is written in place, so its folder does not matter.
    for folder in map(nearest_folder, {path.parent for path in paths if not is_stream(path)}):
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise OSError(errno.EACCES, "not a folder that can be written to", str(folder))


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
    """Stems that differ even ignoring case. A clash keeps its extension, then gets a number."""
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
