"""Labels, which say whose words follow, and timelines, which say what may overlap.

`label_of` is the one source of labels. Layout and the writers see only its string: a cue ends
where the label changes, and keeps room for it on its first line.
"""

from dataclasses import replace

from whisperdec.records import Segment, TranscriptRecord


def label_of(segment: Segment) -> str:
    """The name to show with a segment's words, such as "Channel 1". Empty if there is none."""
    return "" if segment.channel is None else f"Channel {segment.channel}"


def prefix(label: str) -> str:
    """A label as it is written before the text."""
    return f"{label}: " if label else ""


def timelines(transcript: TranscriptRecord) -> list[TranscriptRecord]:
    """The transcript split into parts within which no segments overlap: one for each channel."""
    segments = transcript.segments
    return [
        replace(transcript, segments=tuple(s for s in segments if s.channel == channel))
        for channel in sorted({s.channel for s in segments}, key=lambda channel: channel or 0)
    ]
