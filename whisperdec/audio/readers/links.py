"""Files that are several recordings in a row: chained Ogg streams, or files joined as by `cat`.

The decoders stop at the end of the first link, or take the tags between two for damage.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from io import FileIO
from itertools import islice, pairwise

import soundfile

from whisperdec.audio.chunks import DAMAGED, Chunk, Notify, Reader
from whisperdec.audio.readers import riff
from whisperdec.audio.readers.containers import ContainerReader
from whisperdec.audio.readers.files import File, Splice, read_at, search, size_of
from whisperdec.audio.readers.framing import OGG_HEADER_BYTES, OGG_MARK
from whisperdec.audio.readers.lossless import LosslessReader, is_lossless
from whisperdec.audio.readers.tags import without_tags
from whisperdec.audio.readers.tracks import check_track
from whisperdec.errors import AudioError

# Each costs a decoder. Any more are left to the last one's.
MAX_LINKS = 4096
OGG_FIRST_PAGE = re.compile(OGG_MARK + rb"\x02\x00{8}")
FLAC_HEADER = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
MARK_BYTES = 16


class LinkReader:
    """Reads the links of a file one after the other. Most files have one."""

    def __init__(self, links: Sequence[File], notify: Notify, track: int | None) -> None:
        self._links, self._notify, self._track = links, notify, track
        self._reader = self._open(links[0])
        self.channels = self._reader.channels

    @property
    def duration(self) -> float | None:
        durations = [self._reader.duration]
        for link in self._links[1:]:
            with suppress(AudioError), closing(self._open(link)) as reader:
                durations.append(reader.duration)
        return sum(filter(None, durations)) or None

    def chunks(self) -> Iterator[Chunk]:
        yield from self._reader.chunks()
        for link in self._links[1:]:
            self._reader.close()
            try:
                self._reader = self._open(link)
                yield from self._reader.chunks()
            except AudioError:
                self._notify(DAMAGED)

    def close(self) -> None:
        self._reader.close()

    def _open(self, link: File) -> Reader:
        if isinstance(link, FileIO) and is_lossless(link):
            check_track(self._track)
            # A WAV or AIFF file can wrap codecs that only FFmpeg knows.
            with suppress(soundfile.LibsndfileError):
                return LosslessReader(link, self._notify)
        return ContainerReader(link, self._notify, self._track)


def links_of(file: File, notify: Notify) -> list[File]:
    """The links as files that a decoder reads whole. An ordinary file is its own only link."""
    mark = read_at(file, 0, MARK_BYTES)
    if MPEG_START.match(mark):
        # Frames need no header, so one decoder plays them all, on the clock that players have.
        return [without_tags(file)]
    if OGG_FIRST_PAGE.match(mark):
        return _split(file, _ogg_starts(file))
    if FLAC_HEADER.match(mark):
        return _split(file, search(file, FLAC_HEADER))
    return [riff.with_true_size(link, notify) for link in _split(file, riff.starts(file))]


def _split(file: File, starts: Iterator[int]) -> list[File]:
    spans = list(pairwise([*islice(starts, MAX_LINKS), size_of(file)]))
    return [Splice(file, range(*span)) for span in spans] if len(spans) > 1 else [file]


def _ogg_starts(file: File) -> Iterator[int]:
    """Yield the offset of each link. A link opens with one first page for each of its streams."""
    end = None
    for start in islice(search(file, OGG_FIRST_PAGE), MAX_LINKS):
        if start != end:
            yield start
        segments = int.from_bytes(read_at(file, start + OGG_HEADER_BYTES - 1, 1))
        end = start + OGG_HEADER_BYTES + segments + sum(file.read(segments))
