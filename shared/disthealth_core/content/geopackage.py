"""GeoPackage, and the SQLite database that it is."""

import os
import sqlite3
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import msgpack

from disthealth.documents import ColumnType
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks
from disthealth_core.content.digests import Hash
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.reader import FileReading, Reader
from disthealth_core.content.signatures import starting_with

_HEADER_BYTES = 100
_JOURNAL_MODE_AT = 18
_is_sqlite = starting_with(rb"SQLite format 3\0")
_STEPS_BETWEEN_REPORTS, _ROWS_BETWEEN_REPORTS = 1_000_000, 1000
_CONTENTS = """
    SELECT name, type, data_type FROM gpkg_contents JOIN sqlite_master ON lower(name) = lower(table_name)
    WHERE type IN ('table', 'view')
"""
_OWN_TABLES = r"""
    SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'gpkg\_%' ESCAPE '\'
    AND name NOT LIKE 'rtree\_%' ESCAPE '\' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name
"""
# The types of the standard's table 1. A geometry is no column, as it is none in GeoJSON or a shapefile.
_TYPES: dict[str, ColumnType | None] = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "MEDIUMINT", "INT", "INTEGER", "BIGINT"), "integer"),
    **dict.fromkeys(("FLOAT", "DOUBLE", "REAL", "NUMERIC"), "number"),
    "BOOLEAN": "boolean",
    "DATE": "date",
    "DATETIME": "datetime",
    **dict.fromkeys(("GEOMETRY", "GEOMETRYCOLLECTION", "CIRCULARSTRING", "COMPOUNDCURVE", "CURVEPOLYGON")),
    **dict.fromkeys(
        many + one for many in ("", "MULTI") for one in ("POINT", "LINESTRING", "POLYGON", "CURVE", "SURFACE")
    ),
}


def read(document: Document, reading: FileReading) -> None:
    with _database(document.chunks) as database:
        # The checks take as long as the file is large, and the sandbox must not take that for being stuck.
        database.set_progress_handler(lambda: reading.advance(0), _STEPS_BETWEEN_REPORTS)
        try:
            _read_layers(database, reading)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise InvalidError(f"the GeoPackage is damaged ({error})") from None
            raise NotJudgedError(f"SQLite cannot read it ({error}).") from None


def _read_layers(database: sqlite3.Connection, reading: FileReading) -> None:
    # Without these, the file's own expressions would be run.
    database.executescript("PRAGMA trusted_schema = OFF; PRAGMA ignore_check_constraints = ON")
    (finding,) = database.execute("PRAGMA quick_check(1)").fetchone()
    if finding.startswith("***") and "never used" not in finding:
        raise InvalidError(f"the GeoPackage is damaged ({finding.splitlines()[-1]})")
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'gpkg_contents' AND type = 'table'").fetchone():
        raise InvalidError("this is an SQLite database without the table gpkg_contents, and so no GeoPackage")
    has_data = False
    for name, kind, data_type in database.execute(_CONTENTS).fetchall():
        # A view is a query of the file's own making, which might never end.
        rows = None if kind == "view" else database.execute(f"SELECT count(*) FROM {_quoted(name)}").fetchone()[0]
        has_records = data_type in ("features", "attributes")
        if has_records and kind == "table":
            fields = database.execute("SELECT name, upper(type) FROM pragma_table_info(?)", [name])
            typed = ((field, _TYPES.get(written.partition("(")[0].strip(), "string")) for field, written in fields)
            reading.tables[name] = [(field, one) for field, one in typed if one]
        if rows != 0:
            has_data = True
            reading.found(rows if has_records else None)
    if reading.describes:
        # A computed column may need a function that we lack. The digest of the bytes then stands.
        with suppress(sqlite3.OperationalError, UnicodeDecodeError):
            reading.digest = _digest(database, reading)
    if not has_data:
        raise EmptyError("no rows in any of its layers")


def _digest(database: sqlite3.Connection, reading: FileReading) -> bytes:
    """Of the rows, since the file's own tables say when it was written, and its pages may lie in any order."""
    digest, encode = Hash(), msgpack.Encoder().encode
    tables = database.execute(_OWN_TABLES).fetchall()
    database.text_factory = bytes
    for (name,) in tables:
        rows = database.execute(f"SELECT * FROM {_quoted(name)}")
        digest.update(encode([field[0] for field in rows.description]))
        for number, row in enumerate(rows):
            digest.update(encode(row))
            if number % _ROWS_BETWEEN_REPORTS == 0:
                reading.advance(0)
    return digest.digest()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def _database(chunks: Chunks) -> Iterator[sqlite3.Connection]:
    """SQLite needs a name to open. That is removed before the copy starts, so a killed process leaves nothing."""
    descriptor, path = tempfile.mkstemp(prefix="disthealth-")
    with open(descriptor, "wb") as file:
        try:
            database = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro&nolock=1", uri=True)
        finally:
            os.unlink(path)
        with closing(database):
            file.writelines(chunks)
            # A database in write-ahead mode would look for its log, so our copy is marked as one without.
            file.seek(_JOURNAL_MODE_AT)
            file.write(b"\x01\x01")
            file.flush()
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database


def stated_size(start: bytes) -> int:
    # The page count is valid only when the last writer kept it up, which two equal counters show.
    if len(start) < _HEADER_BYTES or start[24:28] != start[92:96]:
        return _HEADER_BYTES
    page_size, pages = struct.unpack_from(">H10xI", start, 16)
    return int((65_536 if page_size == 1 else page_size) * pages)


READERS = {
    formats.GEOPACKAGE: Reader(
        read=read,
        signature=_is_sqlite,
        hint=starting_with(rb"SQLite format 3\0.{52}GP(?:KG|1[01])"),
        stated_size=stated_size,
        has_columns=True,
    ),
    "application/vnd.sqlite3": Reader(signature=_is_sqlite, stated_size=stated_size),
}
