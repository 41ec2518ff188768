"""Transcribing many files with several workers: local processes, or actors on a Ray cluster."""
