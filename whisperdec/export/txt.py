"""Plain text: one segment a line."""

from whisperdec.export.channels import label
from whisperdec.export.text import one_line
from whisperdec.transcript import Transcript


def render(transcript: Transcript) -> str:
    lines = ((segment.channel, one_line(segment.text)) for segment in transcript.segments)
    return "".join(f"{label(channel)}{line}\n" for channel, line in lines if line)
