"""A model in this process, as an archive's run sees it."""

from collections.abc import Generator, Sequence
from functools import cached_property

from whisperdec.archive.backlog import Backlog, Job, News
from whisperdec.options import Options
from whisperdec.pipeline.engine import Engine
from whisperdec.provenance import fingerprint


class Transcriber(Engine):
    @cached_property
    def identity(self) -> str:
        """The same for the same weights and precision, on any machine and under any name.

        Training changes weights all through a file, so samples do, where reading it all is slow.
        """
        return " ".join([self.precision, *map(fingerprint, self._checkpoint.files)])

    def news(self, jobs: Sequence[Job], options: Options) -> Generator[News, None, None]:
        return Backlog(jobs, options).work(self)
