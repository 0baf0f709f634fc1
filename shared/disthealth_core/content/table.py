"""CSV and TSV, as people and spreadsheets write them: any delimiter, title rows above, and notes below."""

import csv
import re
from collections import Counter
from io import StringIO
from itertools import islice

from disthealth_core import formats
from disthealth_core.content import json, xml
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Tail, excerpt_of, peek
from disthealth_core.content.error_documents import appended_error
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.rdf.reader import is_plainly_rdf
from disthealth_core.content.reader import FileReading, Reader, text_of
from disthealth_core.content.signatures import START_BYTES, WIDE_MARKS, is_binary, text_start
from disthealth_core.content.table_rows import MAX_CELL_CHARS, Row, RowCounter, is_filled

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 100
_LAST_LINE_BYTES = 1024
_NAMED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n|\r|\n)')
# Other formats that are text, and would read as a table of one column.
_DOCUMENT = (b"%PDF-", b"{\\rtf")


def read(document: Document, reading: FileReading) -> None:
    start, chunks = peek(document.chunks, START_BYTES)
    _require_text(start[:START_BYTES])
    sample = text_start(start[:START_BYTES]).decode(errors="replace")
    named = _NAMED_DELIMITER.match(sample)
    delimiter = named[1] if named else _delimiter(sample, "\t" if document.syntax == formats.TSV else ",")
    if len(start) >= START_BYTES:
        # The limit is one for the whole process, and small files are read in the caller's own.
        csv.field_size_limit(MAX_CELL_CHARS)
    tail = Tail(chunks, _LAST_LINE_BYTES)
    table, skipped = RowCounter(text_of(document._replace(chunks=iter(tail)), reading), delimiter), 1 if named else 0
    try:
        table.read(skipped=skipped, titles=_titles(_rows(sample, delimiter)[skipped:]))
    except csv.Error:
        raise NotJudgedError(f"A cell is longer than the limit of {MAX_CELL_CHARS:,} characters.") from None
    finally:
        if table.rows:
            reading.found(table.rows)
        if table.ragged:
            message = (
                f"Some rows have more or fewer cells than the header's {table.width}, first on line {table.ragged}."
            )
            reading.warn("ragged-rows", message, document)
    # Only a warning: some frameworks add their page to an export that is complete.
    if line := appended_error(tail.end):
        message = f"A web page or a script's error follows the table, so rows may be missing. It ends: {line}"
        reading.warn("appended-error", message, document)
    if table.open_cell is not None:
        cell = StringIO(f'"{table.open_cell}', newline="").readlines()
        reason = "the file ends inside a quoted cell, so it is cut short or a quote is not closed"
        raise InvalidError(reason, table.line - len(cell), excerpt_of(cell[0][:1000]))
    if not table.rows:
        if not table.has_more_than_a_header:
            raise EmptyError("only a header, and no rows" if table.width else "no value in any cell")
        reading.found()


def _titles(rows: list[Row]) -> int:
    """How many rows stand above the header: blank ones, comments, and those with one cell or far too few."""
    width = _usual_width(rows[1:] or rows)[1]
    for number, (row, following) in enumerate(zip(rows, [*rows[1:], None], strict=False)):
        filled = sum(map(bool, map(str.strip, row)))
        stands_apart = following is not None and not is_filled(following)
        is_comment = 0 < len(row) < width and row[0].startswith("#")
        is_title = is_comment or (filled == 1 and (bool(row[0].strip()) or stands_apart))
        if filled and not is_title and (len(row) >= width or not (stands_apart or len(row) < width - 1)):
            return number
    return 0


def _delimiter(sample: str, usual: str) -> str:
    """The one that splits most rows into the same number of cells."""
    present = [one for one in _DELIMITERS if one in sample]
    if present in ([], [usual]):
        return usual

    def fit(delimiter: str) -> tuple[int, int, bool]:
        rows, width = _usual_width(_rows(sample, delimiter))
        return rows if width > 1 else 0, width, delimiter == usual

    return max([usual, *present], key=fit)


def _rows(sample: str, delimiter: str) -> list[Row]:
    return list(islice(csv.reader(StringIO(sample, newline=""), delimiter=delimiter), _SAMPLED_ROWS))


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the most common width, and that width."""
    return max(((count, width) for width, count in Counter(map(len, filter(None, rows))).items()), default=(0, 0))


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
    return json.is_json_so_far(start) or xml.is_xml_so_far(start) or is_plainly_rdf(start)


def _looks_like_a_table(start: bytes) -> bool:
    """Prose has commas too, but not the same number on every line."""
    if start.startswith(_DOCUMENT) or _is_other_text(start):
        return False
    sample = text_start(start).decode(errors="replace")
    rows = list(filter(None, _rows(sample, _delimiter(sample, ","))))
    whole_rows = rows[:-1] if len(start) >= START_BYTES else rows
    count, width = _usual_width(whole_rows)
    return width > 1 and count == len(whole_rows) > 1


_TABLE = Reader(
    read=read, hint=_looks_like_a_table, also=frozenset({formats.CSV, formats.TSV}), is_harmless=lambda _: True
)
READERS = {formats.CSV: _TABLE, formats.TSV: _TABLE}
