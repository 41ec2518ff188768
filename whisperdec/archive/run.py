"""The disk's side of a run: what is left to do, and keeping each result as it comes."""

import errno
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from whisperdec import outputs, provenance
from whisperdec.archive.backlog import Job, News
from whisperdec.archive.journal import Journal, prune_journals, settings_of
from whisperdec.archive.target import Target, nearest_folder
from whisperdec.audio.chunks import CUT_SHORT, DAMAGED
from whisperdec.errors import AudioError, KeptError, OverwriteError
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.provenance import Origin
from whisperdec.transcript import Transcript

FATAL = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EPIPE}
"""After one of these, no later output could be written either."""
FULL_DISK_BYTES = 2**20


@dataclass
class Run:
    targets: Sequence[Target]
    options: Options
    layout: Layout
    complain: Callable[[object], None]
    resume: bool
    tally: Counter[str] = field(default_factory=Counter)
    _has_warned: bool = False

    @property
    def left(self) -> int:
        return len(self.targets) - sum(self.tally[k] for k in ("done", "already done", "failed"))

    @property
    def summary(self) -> str:
        others = [kind for kind in ("already done", "failed", "damaged") if self.tally[kind]]
        counts = [f"{self.tally[kind]} {kind}" for kind in ("done", *others)]
        return ", ".join([*counts, f"{self.left} left"] if self.left else counts)

    def jobs(self, model_identity: str) -> list[Job]:
        provenance.prune()
        prune_journals()
        settings, jobs = settings_of(model_identity, self.options), []
        for target in self.targets:
            with self._counting_failure():
                target.check_names()
                job = Job(target)
                if target.is_resumable:
                    with suppress(OSError):  # Reading the source will tell why.
                        job.journal = Journal.of(Path(target.source), target.paths[0], settings)
                jobs += self._rest_of(job) if self.resume else [job]
        return jobs

    def keep(self, news: News) -> None:
        job, update, number = news
        if job.journal and update.piece:
            with self._noting(job.target):
                job.journal.add_piece(number, update.piece)
        with self._counting_failure():
            if isinstance(update.outcome, AudioError):
                raise update.outcome
            if update.outcome:
                self._deliver(job, update.outcome)

    def _rest_of(self, job: Job) -> list[Job]:
        """The job, cut down to the outputs and the audio that are not yet done, or nothing."""
        if not (journal := job.journal):
            return [job]
        target, origin = job.target, self._origin(job)
        wanted: dict[str, Path | None] = {}
        damage: tuple[str, ...] = ()
        for format, path in zip(target.outputs, target.paths, strict=True):
            if made := _already_made(path, origin):
                damage = made.damage
            else:
                with self._reporting_kept():
                    outputs.check(path, target.inputs, origin, resume=True)
                    wanted[format] = path
        if wanted:
            return [Job(replace(job.target, outputs=wanted), journal, journal.pieces())]
        journal.drop_pieces()
        for notice in damage:
            self.complain(f"{job.target.source}: {notice}")
        self.tally.update({"already done": 1, "damaged": int(bool(damage))})
        return []

    def _deliver(self, job: Job, transcript: Transcript) -> None:
        target, track = job.target, self.options.audio_track
        damage = tuple(notice for notice in transcript.notices if notice in (CUT_SHORT, DAMAGED))
        origin = replace(self._origin(job), damage=damage)
        for format in target.outputs:
            text = target.render(transcript, format, self.layout, track)
            with self._reporting_kept():
                target.write(format, text, origin, self.resume)
        if job.journal:
            job.journal.drop_pieces()
        self.tally.update({"done": 1, "damaged": int(bool(damage))})

    def _origin(self, job: Job) -> Origin:
        recipe = job.journal.output_recipe(self.layout) if job.journal else ""
        return replace(job.target.origin, recipe=recipe)

    @contextmanager
    def _reporting_kept(self) -> Iterator[None]:
        try:
            yield
        except KeptError as error:
            if not self.resume:
                raise
            self.complain(error)

    @contextmanager
    def _counting_failure(self) -> Iterator[None]:
        try:
            yield
        except (AudioError, OverwriteError, OSError) as error:
            if isinstance(error, OSError) and error.errno in FATAL:
                raise
            self.complain(error)
            self.tally["failed"] += 1

    @contextmanager
    def _noting(self, target: Target) -> Iterator[None]:
        """Without a journal the run goes on, unless the outputs will find no room either."""
        try:
            yield
        except OSError as error:
            folder = nearest_folder(target.paths[0].parent)
            if error.errno in FATAL and shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                raise OSError(error.errno, error.strerror, str(folder)) from error
            if not self._has_warned:
                self.complain(f"cannot record progress in {error.filename}: {error.strerror}")
            self._has_warned = True


def _already_made(path: Path, origin: Origin) -> Origin | None:
    """The recorded origin of the file, if it is just what `origin` would give."""
    for made, edited, moved in provenance.records_of(path) if path.is_file() else []:
        if made.recipe == origin.recipe and not edited and origin.same_recording(made):
            if moved:
                provenance.add(path, replace(made, recording=origin.recording), content=path)
            return made
    return None
