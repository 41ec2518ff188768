"""The `whisperdec` command. Nothing here imports torch until a model is needed."""

from whisperdec.cli.app import main

__all__ = ["main"]
