"""What can be done to an SQLite file without knowing its tables."""

import sqlite3
from contextlib import closing
from pathlib import Path

DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
READERS_TIMEOUT_S = 10


def with_journals(path: Path) -> list[Path]:
    """The file and its write-ahead log belong together: an old log would corrupt a new file of the same name."""
    return [path.with_name(path.name + suffix) for suffix in ("", "-wal", "-shm")]


def means_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGE_CODES


def is_damaged(path: Path) -> bool:
    """Read every page of the file, and compare each index with its table."""
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            return connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        if means_damage(error):
            return True
        raise


def drop_deleted_data(path: Path, *, rewrite: bool) -> None:
    """Empty the write-ahead log, which holds old versions of rows. Raises `sqlite3.OperationalError` if it can't.

    `secure_delete` overwrites a row where it is deleted, but not the stale copies that SQLite left when it moved the
    row between pages. Only a `rewrite` of the whole file removes those.
    """
    with closing(sqlite3.connect(path, timeout=READERS_TIMEOUT_S)) as connection:
        if rewrite:
            connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("another program is reading the database")
