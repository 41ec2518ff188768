"""Walks through the framing of Ogg and Matroska files, whose damage FFmpeg skips silently.

Each walk returns a notice, or None for a file that is whole as far as it was walked.
"""

import zlib

from whisperdec.audio.chunks import CUT_SHORT, DAMAGED
from whisperdec.audio.readers.files import File, read_at, size_of

# Hours of ordinary pages or clusters. A file can hold millions of empty ones.
MAX_STEPS = 2**16

OGG_MARK = b"OggS\x00"
OGG_HEADER_BYTES = 27
OGG_MAX_PAGE_BYTES = 65_307
OGG_CHECKSUM = slice(22, 26)
OGG_LAST_PAGE_FLAG = 0x04
MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

SEGMENT = bytes.fromhex("18538067")
CLUSTER = bytes.fromhex("1f43b675")
# The header, seek table, info, tracks, cues, attachments, chapters and tags. Besides the two above,
# only these have the longest IDs, so any other is one of them with a flipped bit.
SECTIONS = "1a45dfa3 114d9b74 1549a966 1654ae6b 1c53bb6b 1941a469 1043a770 1254c367"
LONG_IDS = {SEGMENT, CLUSTER, *map(bytes.fromhex, SECTIONS.split())}
LONG_ID_BYTES = 4
MAX_SIZE_BYTES = 8


def ogg_flaw(file: File) -> str | None:
    # Tags of other formats may stand before the first page and after the last.
    offset = read_at(file, 0, OGG_MAX_PAGE_BYTES).find(OGG_MARK)
    if offset < 0:
        return None
    ended = False
    for _ in range(MAX_STEPS):
        if len(header := read_at(file, offset, OGG_HEADER_BYTES)) < OGG_HEADER_BYTES:
            return None if ended else CUT_SHORT
        if not header.startswith(OGG_MARK):
            return None if ended else DAMAGED
        # The header ends with the number of segments; their sizes follow, and then they do.
        sizes = file.read(header[-1])
        page = bytearray(header + sizes + file.read(sum(sizes)))
        if len(page) < OGG_HEADER_BYTES + header[-1] + sum(sizes):
            return CUT_SHORT
        page[OGG_CHECKSUM] = bytes(4)
        if _ogg_checksum(page) != header[OGG_CHECKSUM]:
            return DAMAGED
        ended = bool(header[len(OGG_MARK)] & OGG_LAST_PAGE_FLAG)
        offset += len(page)
    return None


def matroska_flaw(file: File) -> str | None:
    """A notice of what is wrong with a Matroska file's framing, or None.

    It skips the later clusters whose size is stated, since a loss there shows in the timestamps.
    """
    offset, end = 0, size_of(file)
    complete, first_cluster = False, True
    for _ in range(MAX_STEPS):
        if offset >= end:
            break
        head = read_at(file, offset, LONG_ID_BYTES + MAX_SIZE_BYTES)
        name = head[: _width(head)]
        width = _width(head[len(name) :])
        if (len(name) >= LONG_ID_BYTES and name not in LONG_IDS) or width > MAX_SIZE_BYTES:
            return DAMAGED
        offset += len(name) + width
        unstated = 2 ** (7 * width) - 1  # As a live recorder leaves it.
        size = int.from_bytes(head[len(name) :][:width]) & unstated
        if size == unstated:
            continue
        if offset + size > end:
            return DAMAGED if complete else CUT_SHORT
        if name == SEGMENT:
            end, complete = offset + size, True
        elif name == CLUSTER and first_cluster:
            first_cluster = False
        else:
            offset += size
    return CUT_SHORT if offset > end else None


def _ogg_checksum(page: bytearray) -> bytes:
    """A page's CRC: zlib's with the bits in the opposite order, and without its two inversions."""
    mirrored = zlib.crc32(page.translate(MIRRORED_BYTES), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return mirrored.to_bytes(4).translate(MIRRORED_BYTES)


def _width(number: bytes) -> int:
    """The bytes in a Matroska number, which has a leading zero bit for each after its first."""
    return 9 - number[0].bit_length() if number else 1
