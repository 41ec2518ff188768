"""Writing a file so that no reader, and no interruption, ever finds half of it."""

import os
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def drafting(path: Path, *, make_folder: bool = True) -> Iterator[Path]:
    """A file to write, which takes the place of the one that `path` leads to if all goes well.

    A place that cannot be written to fails on entry, before any work is spent on it.
    """
    target = Path(os.path.realpath(path))
    # Not from `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".{_mark(target)}.{os.urandom(4).hex()}.part")
    try:
        with naming(path):
            if make_folder:
                with suppress(FileExistsError):  # The next line says it better.
                    target.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
            mode = draft.stat().st_mode
            yield draft
            with draft.open("ab") as written:
                os.fsync(written)  # or a power cut could leave an empty file under the real name
            draft.chmod(mode)  # safetensors makes files that only their owner can read
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Let errors give the name that the user knows."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def remove_drafts(paths: Iterable[Path]) -> None:
    """Those that a killed process left. Drafts of other files may be in use, and stay."""
    marks = defaultdict[Path, set[str]](set)
    for target in map(Path, map(os.path.realpath, paths)):
        marks[target.parent].add(_mark(target))
    for folder, own in marks.items():
        with suppress(OSError):
            for draft in folder.glob(".*.part"):
                if draft.name.split(".")[1] in own:
                    draft.unlink()


def _mark(target: Path) -> str:
    """Stands for the name, which may itself be as long as a name can be."""
    return f"{zlib.crc32(os.fsencode(target.name)):08x}"
