"""Where the sound ends in WAV and its kin: RF64, Wave64, AIFF and CAF.

A recorder updates the sizes in the header now and then, or only when it stops. The decoders believe
a size that is too small, and pass over one that is too large in silence.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from struct import Struct

from whisperdec.audio.chunks import CUT_SHORT, Notify
from whisperdec.audio.readers.files import File, Splice, read_at, search, size_of

UNDERSTATED = "the header states too short a length, as when a recorder is cut off; all was read"

MARK_BYTES = 16
MAX_CHUNKS = 256
# How far before the end metadata is looked for. It can hold a picture.
MAX_METADATA_BYTES = 2**23
# Programs that cannot seek back to the header write a size just under 2 or 4 GB there, or all ones.
PLACEHOLDER_SIZES = (range(0x7F00_0000, 0x8000_1000), range(0xFF00_0000, 2**32))
NO_SIZE = 2**63 - 1
# A few stray bytes after the last chunk are common, and too few for a word.
MAX_STRAY_BYTES = 256
RF64_SIZE_AT, RF64_SIZE = 28, Struct("<Q")

ANY_NAME = re.compile(rb"[ -~]{4}")
METADATA = re.compile(
    rb"LIST|list|id3 |ID3 |cue |smpl|inst|acid|bext|iXML|axml|_PMX|cart|levl|JUNK|junk|PAD |DISP"
    rb"|NAME|AUTH|ANNO|COMT|MARK|INST|APPL|info|free|pakt"
)
# Taggers also append the tags of MP3 files, which are no chunks.
FOREIGN_TAG = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX|TAG(?=.{125}\Z)", re.DOTALL)
FOREIGN_TAG_BYTES = 129
AFTER_SOUND = re.compile(b"|".join([METADATA.pattern, rb"ID3[\x02-\x04]|APETAGEX|TAG"]))


@dataclass(frozen=True)
class Dialect:
    mark: bytes
    """A pattern for the start of the file."""
    first_chunk: int
    size: Struct
    alignment: int = 2
    sound: bytes = b"data"
    name_bytes: int = 4
    counted: int = 0
    """The bytes of a chunk's own header that its size includes."""

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size.size

    def padding(self, size: int) -> int:
        return -size % self.alignment


RF64 = Dialect(rb"(?:RF|BW)64.{4}WAVEds64", 12, Struct("<I"))
DIALECTS = (
    Dialect(rb"RIFF.{4}WAVE", 12, Struct("<I")),
    Dialect(rb"RIFX.{4}WAVE", 12, Struct(">I")),
    RF64,
    Dialect(rb"riff\x2e\x91\xcf\x11", 40, Struct("<Q"), alignment=8, name_bytes=16, counted=24),
    Dialect(rb"FORM.{4}AIF[FC]", 12, Struct(">I"), sound=b"SSND"),
    Dialect(rb"caff\x00\x01", 8, Struct(">Q"), alignment=1),
)


def starts(file: File) -> Iterator[int]:
    """Where each file starts, if several were joined."""
    offset = 0
    while (dialect := _dialect(file, offset)) and (chunk := _chunk(file, dialect, offset)):
        yield offset
        offset = chunk[1].stop  # The outermost chunk holds all the others.
        offset += 0 if _dialect(file, offset) else dialect.padding(offset)


def with_true_size(file: File, notify: Notify) -> File:
    """The file, or a view of it whose header states all the sound that there is."""
    if not (dialect := _dialect(file, 0)) or (stated := _sound(file, dialect)) is None:
        return file
    at, field = stated.start - dialect.size.size, dialect.size
    if dialect is RF64:
        at, field = RF64_SIZE_AT, RF64_SIZE
        stated = _body(stated.start, int.from_bytes(read_at(file, at, field.size), "little"))
    if stated.stop > size_of(file):
        if stated.stop < NO_SIZE and not any(len(stated) in sizes for sizes in PLACEHOLDER_SIZES):
            notify(CUT_SHORT)
        return file
    if (end := _end_of_sound(file, dialect, stated)) == stated.stop:
        return file
    notify(UNDERSTATED)
    # All ones stand for any size that does not fit.
    size = min(end - stated.start + dialect.counted, 256**field.size - 1)
    return Splice(file, range(at), field.pack(size), range(at + field.size, end))


def _dialect(file: File, offset: int) -> Dialect | None:
    mark = read_at(file, offset, MARK_BYTES) if offset < size_of(file) else b""
    return next((each for each in DIALECTS if re.match(each.mark, mark, re.DOTALL)), None)


def _body(start: int, size: int) -> range:
    return range(start, min(start + max(size, 0), NO_SIZE))


def _chunk(file: File, dialect: Dialect, offset: int) -> tuple[bytes, range] | None:
    """The name and the stated body of the chunk at `offset`."""
    if offset + dialect.header_bytes > size_of(file):
        return None
    header = read_at(file, offset, dialect.header_bytes)
    (size,) = dialect.size.unpack_from(header, dialect.name_bytes)
    return header[:4], _body(offset + len(header), size - dialect.counted)


def _chunks(file: File, dialect: Dialect, offset: int) -> Iterator[tuple[bytes, range]]:
    for _ in range(MAX_CHUNKS):
        if not (chunk := _chunk(file, dialect, offset)):
            return
        yield chunk
        offset = chunk[1].stop + dialect.padding(len(chunk[1]))


def _sound(file: File, dialect: Dialect) -> range | None:
    chunks = _chunks(file, dialect, dialect.first_chunk)
    return next((body for name, body in chunks if name == dialect.sound), None)


def _end_of_sound(file: File, dialect: Dialect, stated: range) -> int:
    size = size_of(file)
    if size - stated.stop <= MAX_STRAY_BYTES:
        return stated.stop
    # Some programs forget the padding.
    for offset in {stated.stop, stated.stop + dialect.padding(len(stated))}:
        if METADATA.match(read_at(file, offset, 4)) or _is_metadata(file, dialect, offset):
            return stated.stop
    tail = max(stated.stop, size - MAX_METADATA_BYTES)
    if tail == stated.stop and not read_at(file, tail, size - tail).strip(b"\0"):
        return stated.stop
    candidates = islice(search(file, AFTER_SOUND, tail), MAX_CHUNKS)
    return next((offset for offset in candidates if _is_metadata(file, dialect, offset)), size)


def _is_metadata(file: File, dialect: Dialect, offset: int) -> bool:
    """Whether chunks lead from `offset` to the end. Sound can spell a name, but not a chain."""
    size = size_of(file)
    for name, body in _chunks(file, dialect, offset):
        if FOREIGN_TAG.match(read_at(file, body.start - dialect.header_bytes, FOREIGN_TAG_BYTES)):
            return True
        if not ANY_NAME.match(name) or body.stop > size:
            return False
        if size - body.stop < dialect.header_bytes:
            return True
    return False
