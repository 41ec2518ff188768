"""Choosing among the audio tracks of a recording, which users count from 1."""

from collections.abc import Mapping, Sequence

from whisperdec.errors import AudioError

UNDETERMINED_LANGUAGE = "und"


def check_track(number: int | None, tracks: Sequence[Mapping[str, str]] = ({},)) -> None:
    """`tracks` holds the tags of each track. Most recordings have one track, without any."""
    if number is not None and number not in range(1, len(tracks) + 1):
        listing = ", ".join(_describe(*track) for track in enumerate(tracks, 1))
        raise AudioError(f"it has no audio track {number!r}, only {listing}")


def _describe(number: int, tags: Mapping[str, str]) -> str:
    tags = {key.lower(): value for key, value in tags.items()}
    language = tags.get("language", "")
    # MP4 calls a track's title its name.
    title = tags.get("title") or tags.get("name")
    # Tags are the file's own text, and must not bring a line break or an escape code.
    details = [language] if language.isprintable() and language != UNDETERMINED_LANGUAGE else []
    label = ", ".join(filter(None, [*details, title and repr(title)]))
    return f"{number} ({label})" if label else str(number)
