"""Captions for audio as it arrives."""
