"""Every source of encoded audio as one thing: a file on disk that the decoders can seek in.

The decoders get its descriptor and never a name, so they choose a format by content and cannot
take a path for an address.
"""

import io
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from whisperdec.errors import AudioError

STDIN = "-"

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


@contextmanager
def open_file(source: Encoded) -> Iterator[IO[bytes]]:
    """The source as an unbuffered file, whose position is therefore its descriptor's."""
    with ExitStack() as stack:
        if isinstance(source, bytes | bytearray | memoryview):
            file = stack.enter_context(_spooled(io.BytesIO(source)))
        elif source == STDIN:
            if sys.stdin.isatty():
                raise AudioError("it is a terminal; pipe a recording in, or name a file")
            file = stack.enter_context(_spooled(sys.stdin.buffer))
        elif isinstance(source, str | os.PathLike):
            file = stack.enter_context(Path(source).open("rb", buffering=0))
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                file = stack.enter_context(_spooled(file))
        else:
            file = stack.enter_context(_spooled(source))
        if size_of(file) == 0:
            raise AudioError("it is empty")
        yield file


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


@contextmanager
def _spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """The rest of `stream` in a temporary file. An MP4's index may be its very last part."""
    if not hasattr(stream, "read"):
        raise AudioError("expected a path, bytes, a binary file, an array or a tensor")
    if not isinstance(stream.read(0), bytes):
        raise AudioError('it is open as text; open it with mode "rb"')
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(stream, spool)
        spool.flush()
        with io.FileIO(spool.fileno(), closefd=False) as file:
            yield file
