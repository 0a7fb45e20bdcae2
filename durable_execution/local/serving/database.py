"""Opens the SQLite file, if it is ours to open."""

import sqlite3
import struct
from contextlib import ExitStack
from pathlib import Path

from durable_execution.local.serving.functions import ConfigError

APPLICATION_ID = int.from_bytes(b"DURX")
SCHEMA_VERSION = 1

_HEADER = struct.Struct(">16s44xi4xi")  # SQLite's mark, user_version and application_id
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
CREATE TABLE executions (position INTEGER PRIMARY KEY, arn TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
CREATE TABLE operations (
    position INTEGER PRIMARY KEY, arn TEXT NOT NULL, id TEXT NOT NULL, json TEXT NOT NULL, UNIQUE (arn, id)
);
CREATE TABLE events (arn TEXT NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (arn, number));
CREATE TABLE queue (position INTEGER PRIMARY KEY, request_id TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
CREATE TABLE logs (
    position INTEGER PRIMARY KEY, function TEXT NOT NULL, stream TEXT NOT NULL, at INTEGER NOT NULL, line TEXT NOT NULL
);
CREATE INDEX logs_by_function ON logs (function);
COMMIT;
"""


def open_database(path: Path | None) -> sqlite3.Connection:
    """Holds the file's lock until the connection closes or the process dies. With no path, it is in memory."""
    try:
        with ExitStack() as on_failure:
            if path is not None:
                _check_header(path)
            db = sqlite3.connect(":memory:" if path is None else path.absolute(), timeout=0)
            on_failure.callback(db.close)
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            _check_version(path, version)
            if version == 0:
                db.executescript(_SCHEMA)  # before WAL, so that the file's own header says whose it is
            # A commit then survives the death of the process, without waiting for the disk.
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            on_failure.pop_all()
            return db
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise ConfigError(
                f"{path} is in use by another server or program. Stop it, or give another --db."
            ) from None
        reason = getattr(error, "strerror", error)
        raise ConfigError(f"{path} cannot be opened: {reason}. Check the path, or give another --db.") from None


def _check_header(path: Path) -> None:
    """Reads the bytes, as SQLite may write to a database that it only opens."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
        if not header:
            return
        mark, version, application = _HEADER.unpack(header.ljust(_HEADER.size))
        if (mark, application) == (b"SQLite format 3\0", APPLICATION_ID):
            _check_version(path, version)
            return
    raise ConfigError(f"{path} is not a durable-execution database. Give another --db.")


def _check_version(path: Path | None, version: int) -> None:
    if version > SCHEMA_VERSION:
        raise ConfigError(
            f"{path} has schema version {version}, and this release reads up to {SCHEMA_VERSION}. "
            "Upgrade this SDK, or give another --db."
        )
