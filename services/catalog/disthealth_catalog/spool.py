"""The SQLite file in which a source's statements wait until its last page has been read.

A distribution may be described on any page and in any order, so nothing can be decided sooner. Only the parser's
process opens this file.
"""

import gc
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from pathlib import Path

from disthealth_catalog.settings import SourceLimitError
from disthealth_core.sandbox import child


class Edge(IntEnum):
    """The properties of which one node may have millions. They get a row each, and can be followed backwards."""

    DISTRIBUTION = 1
    SERVICE = 2
    # A dataset of a catalogue.
    MEMBER = 3
    # Anything else that a paged catalogue counts.
    ITEM = 4
    # A record of a harvesting protocol, which may hold any number of datasets.
    RECORD = 5
    # A part of anything, which matters only when the whole is a catalogue.
    PART = 6
    # A category of high-value data. That of a distribution counts for its dataset.
    HVD_CATEGORY = 7


# A subject has one row in `nodes` for each batch that spoke of it. Indexes are made at the end, which is quicker.
_TABLES = """
CREATE TABLE IF NOT EXISTS nodes (subject TEXT, has_url INTEGER, is_dataset INTEGER, described_at TEXT, body BLOB);
CREATE TABLE IF NOT EXISTS edges (kind INTEGER, subject TEXT, target TEXT);
CREATE TABLE IF NOT EXISTS spellings (name TEXT PRIMARY KEY, iri TEXT);
"""
_SETTINGS = "PRAGMA page_size = 16384; PRAGMA cache_size = -24000; PRAGMA synchronous = OFF;"
_OBJECTS_PER_COLLECTION = 200_000
_STEPS_PER_SIGN_OF_LIFE = 100_000


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, so that a page which fails, or ends the parser's process, leaves nothing behind."""
    # Statements hold no cycles, and looking for some after every 700 objects takes a tenth of the time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.set_progress_handler(child.still_working, _STEPS_PER_SIGN_OF_LIFE)
            database.executescript(f"{_SETTINGS} {_TABLES} BEGIN;")
            yield database
            database.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise no_room(error) from None


def no_room(error: sqlite3.Error) -> SourceLimitError:
    return SourceLimitError(f"Our temporary folder (TMPDIR) cannot hold it: {error}.")
