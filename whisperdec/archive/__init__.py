"""Transcribing many files in one run, which continues past bad files and can be resumed."""
