"""The word probabilities at which the page and the terminal change a word's colour."""

DOUBTFUL = 0.5
"""Below this, the model thought a word more likely wrong than right."""
SURE = 0.8
