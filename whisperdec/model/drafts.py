"""Writing a file of weights whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if all goes well.

    A place that cannot be written to fails on entry, before any work is spent on it.
    """
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".", suffix=".part") as scratch:
            draft = Path(scratch, target.name)
            draft.touch()
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            draft.chmod(mode)  # safetensors makes files that only their owner can read
            draft.replace(target)
    except FileExistsError as error:
        raise NotADirectoryError(f"cannot write {path}: {error.filename} is a file") from error
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # the name the user knows
