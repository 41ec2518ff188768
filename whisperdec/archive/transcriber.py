"""A model in this process, as an archive's run sees it."""

import hashlib
from collections.abc import Generator, Sequence
from functools import cached_property

from whisperdec.archive.backlog import Backlog, Job, News
from whisperdec.options import Options
from whisperdec.pipeline.engine import Engine

SAMPLES, SAMPLE_BYTES = 64, 4096


class Transcriber(Engine):
    @cached_property
    def identity(self) -> str:
        """The same for the same weights and precision, on any machine and under any name.

        Training changes weights all through a file, so samples do, where reading it all is slow.
        """
        digest = hashlib.sha256(self.precision.encode())
        for path in self._checkpoint.files:
            size = path.stat().st_size
            with path.open("rb") as file:
                for sample in range(SAMPLES):
                    file.seek(sample * size // SAMPLES)
                    digest.update(file.read(SAMPLE_BYTES))
        return digest.hexdigest()

    def news(self, jobs: Sequence[Job], options: Options) -> Generator[News, None, None]:
        return Backlog(jobs, options).work(self)
