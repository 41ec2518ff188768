"""The ID3 and APE tags that lie amid the frames of MP3 files that were joined."""

import re
from itertools import islice

from whisperdec.audio.readers.files import File, Splice, read_at, search, size_of

MAX_TAGS = 2**14
ID3V1_BYTES, ID3V2_HEADER_BYTES, APE_HEADER_BYTES = 128, 10, 32
ID3V2_FOOTER_FLAG, APE_HEADER_FLAG = 0x10, 0x20
ID3V2 = re.compile(rb"ID3[\x02-\x04]\x00[\x00\x10\x20\x40\x80\xc0][\x00-\x7f]{4}")
APE = re.compile(rb"APETAGEX")


def without_tags(file: File) -> File:
    """The file without the tags after its start. FFmpeg would decode a picture in one as frames."""
    tags = [_id3v2(file, at) for at in islice(search(file, ID3V2), MAX_TAGS)]
    tags += [_ape(file, at) for at in islice(search(file, APE), MAX_TAGS)]
    kept, position, size = [], 0, size_of(file)
    for tag in sorted(tags, key=lambda tag: tag.start):
        # FFmpeg knows the tags at either end.
        if tag.start > 0 and tag.start >= position and tag.stop + ID3V1_BYTES < size:
            kept.append(range(position, tag.start))
            position = tag.stop
    kept.append(range(position, size))
    return Splice(file, *(_without_id3v1(file, run) for run in kept)) if position else file


def _id3v2(file: File, start: int) -> range:
    header = read_at(file, start, ID3V2_HEADER_BYTES)
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:])))
    ends = 2 if header[5] & ID3V2_FOOTER_FLAG else 1
    return range(start, start + size + ends * ID3V2_HEADER_BYTES)


def _ape(file: File, at: int) -> range:
    """The bytes of the APE tag whose header or footer is at `at`.

    Both state the size without the header.
    """
    header = read_at(file, at, APE_HEADER_BYTES)
    size, end = int.from_bytes(header[12:16], "little"), at + APE_HEADER_BYTES
    is_header = int.from_bytes(header[23:24]) & APE_HEADER_FLAG
    return range(at, end + size) if is_header else range(end - size, end)


def _without_id3v1(file: File, run: range) -> range:
    if len(run) >= ID3V1_BYTES:
        if read_at(file, run.start, 3) == b"TAG":
            return run[ID3V1_BYTES:]
        if read_at(file, run.stop - ID3V1_BYTES, 3) == b"TAG":
            return run[:-ID3V1_BYTES]
    return run
