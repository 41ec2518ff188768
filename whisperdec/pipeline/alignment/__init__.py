"""Timing a given text against a recording."""
