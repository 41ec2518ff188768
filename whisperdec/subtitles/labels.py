"""Channels that were transcribed apart. Each has its own timeline, and they may overlap."""

from dataclasses import replace

from whisperdec.records import TranscriptRecord


def by_channel(transcript: TranscriptRecord) -> dict[int | None, TranscriptRecord]:
    """The transcript of each channel that has segments, in the channels' order."""
    segments = transcript.segments
    return {
        channel: replace(transcript, segments=tuple(s for s in segments if s.channel == channel))
        for channel in sorted({s.channel for s in segments}, key=lambda channel: channel or 0)
    }


def channel_name(channel: int | None) -> str:
    return "" if channel is None else f"Channel {channel}"


def label(channel: int | None) -> str:
    """What stands before a channel's text, as a speaker's name would."""
    return "" if channel is None else f"{channel_name(channel)}: "
