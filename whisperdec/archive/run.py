"""A run's bookkeeping: finding what is left to do, saving results, and counting outcomes."""

import errno
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from whisperdec.archive.backlog import ItemUpdate, WorkItem
from whisperdec.archive.journal import Journal, prune_journals, settings_digest
from whisperdec.archive.target import Target, nearest_folder
from whisperdec.audio.chunks import CUT_SHORT, DAMAGED
from whisperdec.errors import AudioError, KeptError, OverwriteError
from whisperdec.files import outputs, provenance
from whisperdec.files.provenance import Origin
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.transcript import Transcript

FATAL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EPIPE}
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

    def items(self, model_identity: str) -> list[WorkItem]:
        """A work item for each target, less what is already done if the run resumes."""
        provenance.prune()
        prune_journals()
        settings, items = settings_digest(model_identity, self.options), []
        for target in self.targets:
            with self._counting_failure():
                target.check_names()
                item = WorkItem(target)
                if target.is_resumable:
                    with suppress(OSError):  # The error is reported when the source is read.
                        item.journal = Journal.of(Path(target.source), target.paths[0], settings)
                items += self._remaining(item) if self.resume else [item]
        return items

    def save(self, each: ItemUpdate) -> None:
        """Add a finished window to the journal, and write a finished transcript's outputs."""
        item, update, window_index = each
        if item.journal and update.result:
            with self._tolerating_journal_errors(item.target):
                item.journal.add_result(window_index, update.result)
        with self._counting_failure():
            if isinstance(update.outcome, AudioError):
                raise update.outcome
            if update.outcome:
                self._write_outputs(item, update.outcome)

    def _remaining(self, item: WorkItem) -> list[WorkItem]:
        """The item with only its missing outputs and audio, or no item if it is all done."""
        if not (journal := item.journal):
            return [item]
        target, origin = item.target, self._origin(item)
        wanted: dict[str, Path | None] = {}
        damage: tuple[str, ...] = ()
        for format, path in zip(target.outputs, target.paths, strict=True):
            if made := _up_to_date(path, origin):
                damage = made.damage
            else:
                with self._reporting_kept():
                    outputs.check(path, target.inputs, origin, resume=True)
                    wanted[format] = path
        if wanted:
            return [WorkItem(replace(item.target, outputs=wanted), journal, journal.results())]
        journal.drop_results()
        for notice in damage:
            self.complain(f"{item.target.source}: {notice}")
        self.tally.update({"already done": 1, "damaged": int(bool(damage))})
        return []

    def _write_outputs(self, item: WorkItem, transcript: Transcript) -> None:
        target, track = item.target, self.options.audio_track
        damage = tuple(notice for notice in transcript.notices if notice in (CUT_SHORT, DAMAGED))
        origin = replace(self._origin(item), damage=damage)
        for format in target.outputs:
            text = target.render(transcript, format, self.layout, track)
            with self._reporting_kept():
                target.write(format, text, origin, self.resume)
        if item.journal:
            item.journal.drop_results()
        self.tally.update({"done": 1, "damaged": int(bool(damage))})

    def _origin(self, item: WorkItem) -> Origin:
        recipe = item.journal.output_recipe(self.layout) if item.journal else ""
        return replace(item.target.origin, recipe=recipe)

    @contextmanager
    def _reporting_kept(self) -> Iterator[None]:
        """When resuming, an edited or read-only output gets a message, and is no failure."""
        try:
            yield
        except KeptError as error:
            if not self.resume:
                raise
            self.complain(error)

    @contextmanager
    def _counting_failure(self) -> Iterator[None]:
        """Report and count one file's error, and let the run continue unless it is fatal."""
        try:
            yield
        except (AudioError, OverwriteError, OSError) as error:
            if isinstance(error, OSError) and error.errno in FATAL_ERRNOS:
                raise
            self.complain(error)
            self.tally["failed"] += 1

    @contextmanager
    def _tolerating_journal_errors(self, target: Target) -> Iterator[None]:
        """Warn once if the journal cannot be written. Raise if the outputs' disk is full too."""
        try:
            yield
        except OSError as error:
            folder = nearest_folder(target.paths[0].parent)
            if error.errno in FATAL_ERRNOS and shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                raise OSError(error.errno, error.strerror, str(folder)) from error
            if not self._has_warned:
                self.complain(f"cannot record progress in {error.filename}: {error.strerror}")
            self._has_warned = True


def _up_to_date(path: Path, origin: Origin) -> Origin | None:
    """The file's recorded origin, if it is unedited and has `origin`'s recording and settings."""
    for made, edited, moved in provenance.records_of(path) if path.is_file() else []:
        if made.recipe == origin.recipe and not edited and origin.same_recording(made):
            if moved:
                provenance.add(path, replace(made, recording=origin.recording), content=path)
            return made
    return None
