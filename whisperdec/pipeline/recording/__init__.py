"""Whole recordings: their windows' jobs, and the results joined in order."""
