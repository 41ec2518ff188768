"""Plain text: one segment a line."""

from whisperdec.export.text import one_line
from whisperdec.transcript import Transcript


def render(transcript: Transcript) -> str:
    lines = (one_line(segment.text) for segment in transcript.segments)
    return "".join(f"{line}\n" for line in lines if line)
