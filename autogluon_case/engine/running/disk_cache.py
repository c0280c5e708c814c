"""Vectors are kept in an SQLite file, so that a killed or repeated run goes on where it stopped."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

FORMAT_VERSION = 1
_CHECK_BYTES = 16

logger = logging.getLogger("autogluon.case")


class DiskCache:
    """Each entry carries a hash of its key and bytes, so a damaged one is a miss."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(folder).expanduser() / f"vectors-v{FORMAT_VERSION}.sqlite"
        self._usable = True

    def get(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        found = {}
        with self._transaction() as database:
            for key in keys:
                query = "SELECT CAST(entry AS BLOB) FROM vectors WHERE key = ?"
                entry = (database.execute(query, (key,)).fetchone() or [b""])[0] or b""
                data = entry[_CHECK_BYTES:]
                if entry[:_CHECK_BYTES] == _check(key, data):
                    found[key] = np.frombuffer(data, dtype="<f4")
        return found

    def put(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        encoded = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        entries = [(key, _check(key, data) + data) for key, data in encoded.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", entries)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A cache that cannot be used costs time, never the run."""
        try:
            database = self._open()
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
            database = self._open()
        try:
            with closing(database), database:
                yield database
        except sqlite3.Error as error:
            self._give_up(error)

    def _open(self) -> sqlite3.Connection:
        if self._usable:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path if self._usable else ":memory:", timeout=60)
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, entry BLOB)")
        return database

    def _give_up(self, error: Exception) -> None:
        self._usable = False
        logger.warning(f"CASE goes on without its cache {self.path} ({error}). Delete it to reset.")


def _check(key: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(key + data, digest_size=_CHECK_BYTES).digest()
