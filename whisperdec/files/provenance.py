"""Which recording each output was made from, kept in a database in the cache folder.

Outputs and recordings are known by their contents as well as their paths, so both can be moved.
A database that is lost or cannot be written leaves outputs without a record, and stops nothing.
"""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from whisperdec.model.checkpoints.hub import cache_folder

RETENTION = 90 * 24 * 3600
"""Seconds for which a record outlasts its file, which may only have been moved."""
SAMPLES, SAMPLE_BYTES = 64, 4096

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS outputs (path, content, origin, seen, PRIMARY KEY (path, content));
CREATE INDEX IF NOT EXISTS by_content ON outputs (content);
CREATE INDEX IF NOT EXISTS by_age ON outputs (seen);
"""


@dataclass(frozen=True)
class Origin:
    """What an output is made from."""

    recording: str
    """Its real path, or a description if it is not a file."""
    recipe: str = ""
    """A digest of all that a transcription depends on. Other commands' outputs have none."""
    damage: tuple[str, ...] = ()
    fingerprint: str = ""
    """The recording's digest. It is taken only when needed, since that means reading the file."""

    def same_recording(self, recorded: "Origin") -> bool:
        """Whether both are of one recording, even if its file was moved or changed in place."""
        if self.recording == recorded.recording:
            return True
        return "" != recorded.fingerprint == self.fingerprinted().fingerprint

    def fingerprinted(self) -> "Origin":
        if not self.fingerprint and (path := Path(self.recording)).is_absolute():
            with suppress(OSError):
                return replace(self, fingerprint=fingerprint(path))
        return self


class Record(NamedTuple):
    origin: Origin
    edited: bool
    moved: bool


def fingerprint(path: Path) -> str:
    """A digest of a large file's size and of samples from all through it."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(SAMPLES):
            file.seek(sample * size // SAMPLES)
            digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def add(path: Path, origin: Origin, content: Path) -> None:
    """Record that `path` holds, or is about to hold, what the file `content` does."""
    row = _key(path), _digest(content), json.dumps(astuple(origin.fingerprinted())), time.time()
    with _unfailing(), _database() as database:
        database.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?)", row)


def records_of(path: Path) -> list[Record]:
    """The records of outputs with this file's content, or else of the last one at its path."""
    key, content = _key(path), _digest(path)
    queries = [
        ("path = ? AND content = ?", (key, content)),
        ("content = ? ORDER BY seen DESC", (content,)),
        ("path = ? ORDER BY seen DESC LIMIT 1", (key,)),
    ]
    with _unfailing(), _database() as database:
        for condition, values in queries:
            query = f"SELECT origin, content != ?, path != ? FROM outputs WHERE {condition}"
            if rows := database.execute(query, (content, key, *values)).fetchall():
                return [Record(_origin(text), bool(a), bool(b)) for text, a, b in rows]
    return []


def origin_of(transcript: Path) -> Origin | None:
    """The origin for files that are made from a saved transcript, if its recording is known."""
    records = records_of(transcript) if transcript.is_file() else []
    return replace(records[0].origin, recipe="") if records else None


def prune() -> None:
    """Forget the old records of outputs that have since been deleted or replaced."""
    now = time.time()
    with _unfailing(), _database() as database:
        database.create_function("is_file", 1, os.path.isfile)
        database.execute(
            """DELETE FROM outputs AS old WHERE seen < ? AND (NOT is_file(path)
            OR seen < (SELECT max(seen) FROM outputs WHERE path = old.path))""",
            [now - RETENTION],
        )
        database.execute("UPDATE outputs SET seen = ? WHERE seen < ?", [now, now - RETENTION])


def _origin(text: str) -> Origin:
    recording, recipe, damage, fingerprint = json.loads(text)
    return Origin(recording, recipe, tuple(damage), fingerprint)


def _key(path: Path) -> bytes:
    return os.fsencode(os.path.realpath(path))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _file() -> Path:
    return cache_folder() / "outputs.sqlite"


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """Open the database for one transaction."""
    _file().parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(_file(), timeout=60)) as database, database:
        database.executescript(_SCHEMA)
        yield database


@contextmanager
def _unfailing() -> Iterator[None]:
    """A damaged database is removed, for the next call to start afresh."""
    with suppress(OSError):
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                _file().unlink()
