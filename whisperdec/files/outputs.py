"""Writing a file whole or not at all, and the rule of which files may be replaced."""

import codecs
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from whisperdec.errors import KeptError, OverwriteError
from whisperdec.files import provenance
from whisperdec.files.provenance import Origin

TRACE = Origin("--trace")

# Names in these stand for open descriptors, even when the shell has pointed one at a file.
_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
_SNIFFED_BYTES = 2**16
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")
_ANY_WRITE_PERMISSION = 0o222
# Only JSON can still hold a lone surrogate, and this is how JSON escapes one.
_ESCAPING = "backslashreplace"


class Inputs:
    """The files that a call reads, known by their inodes so that no link disguises one."""

    def __init__(self, files: Iterable[str | os.PathLike[str] | int | None] = ()) -> None:
        """Each is a path or an open descriptor. None is passed over."""
        self._inodes = set[tuple[int, int]]()
        for file in files:
            if file is not None:
                with suppress(OSError):
                    self._inodes.add(_inode(file))

    def __contains__(self, path: Path) -> bool:
        return _inode(path) in self._inodes


NO_INPUTS = Inputs()


def is_text(path: Path) -> bool:
    """Whether the file holds text, judged by content. No recording, model or document does."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not _BINARY.search(start.decode("utf-16" if wide else "latin-1", "replace"))


def check(
    path: Path,
    inputs: Inputs = NO_INPUTS,
    origin: Origin | None = None,
    *,
    resume: bool = False,
    replaces: Callable[[Path], bool] = is_text,
) -> None:
    """Raise `OverwriteError` if `writing` would, so that a call can fail before its work."""
    if is_stream(path) or not os.path.isfile(path):  # noqa: PTH113 (pathlib raises for long names)
        return
    if path in inputs:
        raise OverwriteError(f"{path} is an input, and will not be overwritten")
    if not replaces(path):
        raise OverwriteError(f"{path} holds a recording or other data, and will not be overwritten")
    records = provenance.records_of(path) if origin else []
    own = [record for record in records if origin and origin.same_recording(record.origin)]
    if records and not own and path.stat().st_size:
        raise OverwriteError(
            f"{path}: kept, since it is the output of {records[0].origin.recording}; "
            "delete it or choose another name"
        )
    # Root may write to any file, so the mode counts too.
    if not (path.stat().st_mode & _ANY_WRITE_PERMISSION and os.access(path, os.W_OK)):
        raise KeptError(f"{path}: kept, since it is read-only")
    # Only what is known to be untouched goes, so a lost record never costs anyone an edit.
    if resume and not any(record.origin.recipe and not record.edited for record in own):
        cause = "was edited" if own and own[0].edited else "was edited or made elsewhere"
        raise KeptError(f"{path}: kept, since it {cause}; delete it to have it made again")


@contextmanager
def writing(
    path: Path,
    inputs: Inputs = NO_INPUTS,
    origin: Origin | None = None,
    *,
    resume: bool = False,
    replaces: Callable[[Path], bool] = is_text,
    make_folder: bool = True,
) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of the file at `path` if all goes well.

    Every output goes through here. It never replaces one of the `inputs`, a read-only file, a
    kind of file that `replaces` rejects, or the output of another recording than the `origin`'s.
    With `resume`, it replaces only its own unedited output. A refusal, or a place that cannot be
    written to, fails on entry.
    """
    check(path, inputs, origin, resume=resume, replaces=replaces)
    target = Path(os.path.realpath(path))
    with naming(path):
        if make_folder:
            with suppress(FileExistsError):  # Making the draft says it better.
                target.parent.mkdir(parents=True, exist_ok=True)
        with _draft_in(target.parent) as draft:
            mode = draft.stat().st_mode
            yield draft
            with draft.open("ab") as written:
                os.fsync(written)  # or a power cut could leave an empty file under the real name
            draft.chmod(mode)  # safetensors makes files that only their owner can read
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            if origin:  # First, so that a kill leaves no output without its record.
                provenance.add(target, origin, content=draft)
            draft.replace(target)


def write_text(
    path: Path,
    text: str,
    inputs: Inputs = NO_INPUTS,
    origin: Origin | None = None,
    *,
    resume: bool = False,
    make_folder: bool = True,
) -> None:
    """Write UTF-8 by the rule of `writing`. Pipes and devices are written in place."""
    data = text.encode(errors=_ESCAPING)
    if is_stream(path):
        with naming(path), path.open("ab") as stream:
            stream.write(data)
    else:
        with writing(path, inputs, origin, resume=resume, make_folder=make_folder) as draft:
            draft.write_bytes(data)


def open_trace(path: Path, inputs: Inputs) -> TextIO:
    """Start a file afresh, to be added to in place: a run that crashes should leave its trace."""
    if not is_stream(path):
        write_text(path, "", inputs, TRACE)
    return path.open("a", encoding="utf-8", errors=_ESCAPING)


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or the like, which can be read or written only once."""
    try:
        return path.parent in _DESCRIPTOR_FOLDERS or path.is_fifo() or path.is_char_device()
    except OSError:  # Opening it will tell why.
        return False


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Let errors give the name that the user knows."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _inode(file: str | os.PathLike[str] | int) -> tuple[int, int]:
    stat = os.stat(file)  # noqa: PTH116 (pathlib takes no descriptor)
    return stat.st_dev, stat.st_ino


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """An empty file, in a hidden folder that also takes any temporary files of its writer."""
    folder.stat()  # The lock would make a missing one.
    _remove_abandoned_drafts(folder)
    lock = folder / f".whisperdec-{os.urandom(6).hex()}.lock"
    with _holding(lock, wait=True) as part:
        part.mkdir()
        (draft := part / "draft").touch()
        yield draft


@cache
def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove, once for each folder, the drafts whose locks a killed process has freed."""
    for lock in folder.glob(".whisperdec-*.lock"):
        with suppress(OSError), _holding(lock, wait=False):
            pass


@contextmanager
def _holding(lock: Path, wait: bool) -> Iterator[Path]:
    """Yield the draft folder that `lock` guards, then remove both."""
    from filelock import FileLock

    part = lock.with_suffix(".part")
    held = FileLock(lock).acquire(blocking=wait)
    try:
        with held:
            yield part
    finally:
        shutil.rmtree(part, ignore_errors=True)
        with suppress(OSError):
            lock.unlink()
