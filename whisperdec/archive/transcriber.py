"""A model that transcribes a run's files in this process."""

from collections.abc import Generator, Sequence
from functools import cached_property

from whisperdec.archive.backlog import Backlog, ItemUpdate, WorkItem
from whisperdec.files.provenance import fingerprint
from whisperdec.options import Options
from whisperdec.pipeline.engine import Engine


class Transcriber(Engine):
    @cached_property
    def identity(self) -> str:
        """A fingerprint of the weights and precision, whatever the machine or the model's name.

        Only samples of each file are hashed: that is fast, and training changes weights throughout.
        """
        return " ".join([self.precision, *map(fingerprint, self._checkpoint.files)])

    def process(
        self, items: Sequence[WorkItem], options: Options
    ) -> Generator[ItemUpdate, None, None]:
        """Transcribe `items`, and yield their updates."""
        return Backlog(items, options).work(self.updates)
