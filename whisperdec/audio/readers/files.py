"""Opening any source of encoded audio as a file on disk that the decoders can seek in.

The decoders get an open file and never a name, so they choose a format by content and cannot take a
path for an address.
"""

import io
import os
import re
import shutil
import stat
import sys
import tempfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO, TypeAlias

from whisperdec.errors import AudioError

STDIN = "-"
SEARCH_BYTES = 2**20
MAX_MATCH_BYTES = 32

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


class Splice:
    """A read-only file that is made of ranges of another, and of bytes of its own."""

    def __init__(self, file: "File", *pieces: range | bytes) -> None:
        self._file, self._pieces, self._position = file, pieces, 0
        self._starts = list(accumulate(map(len, pieces), initial=0))

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size and 0 <= self._position < self._starts[-1]:
            index = bisect_right(self._starts, self._position) - 1
            piece = self._pieces[index][self._position - self._starts[index] :][: size - len(data)]
            self._position += len(piece)
            data += read_at(self._file, piece[0], len(piece)) if isinstance(piece, range) else piece
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def tell(self) -> int:
        return self._position


File: TypeAlias = io.FileIO | Splice


@contextmanager
def open_file(source: Encoded) -> Iterator[io.FileIO]:
    """The source as a file without a name or a buffer, whose position is its descriptor's."""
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
        unnamed = stack.enter_context(io.FileIO(file.fileno(), closefd=False))
        if size_of(unnamed) == 0:
            raise AudioError("it is empty")
        yield unnamed


def size_of(file: File) -> int:
    """The size in bytes. The position is kept, since a decoder may be reading from there."""
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(position)
    return size


def read_at(file: File, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def search(file: File, pattern: re.Pattern[bytes], start: int = 0) -> Iterator[int]:
    """The offsets at which a short pattern occurs."""
    for offset in range(start, size_of(file), SEARCH_BYTES):
        matches = pattern.finditer(read_at(file, offset, SEARCH_BYTES + MAX_MATCH_BYTES))
        yield from (offset + match.start() for match in matches if match.start() < SEARCH_BYTES)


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
        yield spool
