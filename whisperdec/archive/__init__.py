"""Many recordings in one run, which outlasts bad files and can be resumed."""
