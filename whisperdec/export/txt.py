"""Plain text: one segment a line."""

from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.labels import label_of, prefix
from whisperdec.subtitles.text import one_line


def render(transcript: TranscriptRecord) -> str:
    lines = ((label_of(segment), one_line(segment.text)) for segment in transcript.segments)
    return "".join(f"{prefix(label)}{line}\n" for label, line in lines if line)
