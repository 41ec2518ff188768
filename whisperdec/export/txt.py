"""Plain text: one segment a line."""

from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.labels import label
from whisperdec.subtitles.text import one_line


def render(transcript: TranscriptRecord) -> str:
    lines = ((segment.channel, one_line(segment.text)) for segment in transcript.segments)
    return "".join(f"{label(channel)}{line}\n" for channel, line in lines if line)
