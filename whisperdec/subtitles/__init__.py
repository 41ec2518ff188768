"""Subtitle cues: laying them out from a transcript, and parsing them from a file."""
