"""Fast Whisper transcription with timestamp decoding."""
