"""Choosing among the audio tracks of a recording, which users count from 1."""

import re
from collections.abc import Mapping, Sequence

import av
from av.stream import Disposition

from whisperdec.errors import AudioError

UNDETERMINED_LANGUAGE = "und"

# Tracks that do not hold the programme's own speech, or not that alone.
SIDE_FLAGS = (
    Disposition.comment
    | Disposition.visual_impaired
    | Disposition.descriptions
    | Disposition.karaoke
    | Disposition.clean_effects
)
# Many files say so only in the title.
SIDE_TITLE = re.compile(
    r"(?<!no )(?<!without )(?<!ohne )(?<!sans )"
    r"\b(?:(?:audio)?[ck]omm?enta(?:r|ire)|commento|комментари|(?:audio.?)?des[ck]ri(?:[pbcç]|z)"
    r"|hörfilm|isolated score|music (?:only|(?:and|&) effects))",
    re.IGNORECASE,
)


def main_track(tracks: Sequence[av.AudioStream]) -> av.AudioStream:
    """The programme's own sound. Among equals, the default track wins, and then the first."""

    def rank(track: av.AudioStream) -> tuple[bool, ...]:
        tags = _lowered(track.metadata)
        titles = (tags.get(key, "") for key in ("title", "name", "handler_name"))
        return (
            not track.disposition & SIDE_FLAGS,
            not any(map(SIDE_TITLE.search, titles)),
            Disposition.default in track.disposition,
        )

    return max(tracks, key=rank)


def check_track(number: int | None, tracks: Sequence[Mapping[str, str]] = ({},)) -> None:
    """Raise unless track `number` exists. `tracks` holds each one's tags: by default, one track."""
    if number is not None and number not in range(1, len(tracks) + 1):
        listing = ", ".join(_describe(*track) for track in enumerate(tracks, 1))
        raise AudioError(f"it has no audio track {number!r}, only {listing}")


def _describe(number: int, tags: Mapping[str, str]) -> str:
    tags = _lowered(tags)
    language = tags.get("language", "")
    # MP4 calls a track's title its name.
    title = tags.get("title") or tags.get("name")
    # Tags are the file's own text, and must not bring a line break or an escape code.
    details = [language] if language.isprintable() and language != UNDETERMINED_LANGUAGE else []
    label = ", ".join(filter(None, [*details, title and repr(title)]))
    return f"{number} ({label})" if label else str(number)


def _lowered(tags: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value for key, value in tags.items()}
