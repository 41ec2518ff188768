"""The int8 cache's way to `outputs.writing`."""

from functools import partial

from whisperdec.outputs import writing

drafting = partial(writing, replaces=lambda _: True)
