"""CSV and TSV, as people and spreadsheets write them."""

import csv
import re
from io import StringIO

from disthealth_core import formats
from disthealth_core.content import json
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Tail, excerpt_of, peek
from disthealth_core.content.csv_rows import MAX_CELL_CHARS, CsvRows, dialect_of, usual_width
from disthealth_core.content.digests import without_dated_comments
from disthealth_core.content.error_documents import appended_error, appended_page
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.rdf.sniffing import is_plainly_rdf
from disthealth_core.content.reader import FileReading, Reader, text_of
from disthealth_core.content.signatures import START_BYTES, WIDE_MARKS, is_binary, text_start
from disthealth_core.content.xml_stream import root_of, tree_of

_NAMED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n|\r|\n)')
_LEADING_COMMENTS = re.compile(r"\A(?:#[# ][^\r\n]*+\s*+)++")
# Some files start with a long description, and the delimiter shows only below it.
_COMMENTED_START_BYTES = 6 * START_BYTES
# A few lines, of which the first is a sentence, with no delimiter but the commas of prose.
_PROSE = r"(?:[^,;\t|\r\n]|, )"
_MESSAGE = re.compile(rf"(?=(?:\S+ ){{2}}){_PROSE}+[.!](?: *+\n\s*+{_PROSE}++){{1,4}}+\s*+").fullmatch
# Other formats that are text, and would read as a table of one column.
_DOCUMENT = (b"%PDF-", b"{\\rtf")


def read(document: Document, reading: FileReading) -> None:
    start, chunks = peek(document.chunks, _COMMENTED_START_BYTES)
    _require_text(start[:START_BYTES])
    if len(start) >= START_BYTES:
        # The limit is one for the whole process, and small files are read in the caller's own.
        csv.field_size_limit(MAX_CELL_CHARS)
    sample, usual = _sample(start), "\t" if document.syntax == formats.TSV else ","
    named = _NAMED_DELIMITER.match(sample)
    dialect = dialect_of(sample[named.end() :], named[1], is_certain=True) if named else dialect_of(sample, usual)
    tail = Tail(chunks, START_BYTES)
    rows = CsvRows(text_of(document._replace(chunks=iter(tail)), reading), dialect, with_types=reading.describes)
    table = rows.table
    try:
        rows.read(skipped_rows=1 if named else 0)
    except csv.Error:
        raise NotJudgedError(f"A cell is longer than the limit of {MAX_CELL_CHARS:,} characters.") from None
    finally:
        if table.records:
            reading.found(table.records)
        if table.ragged:
            message = (
                f"Some rows have more or fewer cells than the header's {table.width}, first on line {table.ragged}."
            )
            reading.warn("ragged-rows", message, document)
    if words := appended_error(tail.end, is_one_column=table.width == 1, short_ending=table.short_ending):
        raise InvalidError(f"the table breaks off, and the server's error follows it. It says: {words}")
    if rows.open_cell is not None:
        cell = StringIO(f'"{rows.open_cell}', newline="").readlines()
        reason = "the file ends inside a quoted cell, so it is cut short or a quote is not closed"
        raise InvalidError(reason, rows.line - len(cell), excerpt_of(cell[0][:1000]))
    # Only a warning: some frameworks add their page to an export that is complete.
    if appended_page(tail.end):
        reading.warn("appended-error", "A web page follows the table, so rows may be missing.", document)
    if table.has_data and tail.length < 1000 and _MESSAGE(sample.replace("\r", "")):
        raise NotJudgedError(f"It reads as a message, and not as a table: {excerpt_of(' '.join(sample.split()))}")
    reading.tables = {"": table.columns()} if reading.describes else {}
    if not table.has_data:
        raise EmptyError("only a header, and no rows" if table.width else "no value in any cell")
    reading.found()


def _sample(start: bytes) -> str:
    text = text_start(start[:START_BYTES]).decode(errors="replace")
    if not text.startswith("#"):
        return text
    text = text_start(start[:_COMMENTED_START_BYTES]).decode(errors="replace")
    return _LEADING_COMMENTS.sub("", text)[:START_BYTES]


def _require_text(start: bytes) -> None:
    # Exporters that send their whole buffer leave NUL bytes after the last row.
    start = start.rstrip(b"\0")
    if not start or is_binary(start) or start.startswith(_DOCUMENT):
        raise InvalidError("the file is not text, and so is no table")
    if start.count(0) > len(start) // 4 and not start.startswith(WIDE_MARKS):
        if b"\0\0\0\0" in start:
            raise InvalidError("the file is not text, and so is no table")
        raise NotJudgedError("It is full of NUL bytes, as UTF-16 without a byte order mark is.")
    if _is_other_text(start):
        raise InvalidError("the file is JSON, XML or RDF, and no table")


def _is_other_text(start: bytes) -> bool:
    """Any text would read as a table of one column."""
    text = text_start(start)
    has_elements = root_of(text) is not None and (b"</" in text or b"/>" in text)
    is_xml = text.startswith(b"<?xml") or (has_elements and tree_of(text) is not None)
    return is_xml or json.is_json_so_far(start) or is_plainly_rdf(start)


def _looks_like_a_table(start: bytes) -> bool:
    """Prose has commas too, but not the same number on every line."""
    if start.startswith(_DOCUMENT) or _is_other_text(start):
        return False
    sample = _sample(start)
    rows = dialect_of(sample, ",").sampled_rows(sample)
    whole_rows = rows[:-1] if len(start) >= START_BYTES else rows
    count, width = usual_width(whole_rows)
    return width > 1 and count == len(whole_rows) > 1


_TABLE = Reader(
    read=read,
    hint=_looks_like_a_table,
    also=frozenset({formats.CSV, formats.TSV}),
    without_timestamp=without_dated_comments,
    is_harmless=lambda _: True,
)
READERS = {formats.CSV: _TABLE, formats.TSV: _TABLE}
