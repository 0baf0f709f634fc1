"""CSV and TSV, as people and spreadsheets write them: any delimiter, title rows above, and notes below."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import chain, islice
from typing import TYPE_CHECKING

from disthealth_core import formats
from disthealth_core.content import json, xml
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import excerpt_of, peek
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.reader import Reader, Reading, text_of
from disthealth_core.content.signatures import START_BYTES, WIDE_MARKS, is_binary, text_start

if TYPE_CHECKING:
    from _csv import Reader as RowReader

# The csv module takes four bytes for each character of a cell, and doubles its buffer as that grows.
MAX_CELL_CHARS = 2**25 - 1
_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 100
_NAMED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n|\r|\n)')
# Other formats that are text, and would read as a table of one column.
_DOCUMENT = (b"%PDF-", b"{\\rtf")

Row = list[str]


def read(document: Document, reading: Reading) -> None:
    start, chunks = peek(document.chunks, START_BYTES)
    _require_text(start[:START_BYTES])
    sample = text_start(start[:START_BYTES]).decode(errors="replace")
    named = _NAMED_DELIMITER.match(sample)
    delimiter = named[1] if named else _delimiter(sample, "\t" if document.syntax == formats.TSV else ",")
    lines = chain.from_iterable(_blocks_of_lines(text_of(document._replace(chunks=chunks), reading)))
    if len(start) >= START_BYTES:
        # The limit is one for the whole process, and small files are read in the caller's own.
        csv.field_size_limit(MAX_CELL_CHARS)
    # The blank line at the end gives an empty row, unless a quoted cell is still open and swallows it.
    table = _Table(csv.reader(chain(lines, ["\n"]), delimiter=delimiter), skipped=1 if named else 0)
    try:
        table.read(_titles(_rows(sample, delimiter)[1 if named else 0 :]))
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
    if table.last:
        cell = StringIO(f'"{table.last[-1][:-1]}', newline="").readlines()
        reason = "the file ends inside a quoted cell, so it is cut short or a quote is not closed"
        raise InvalidError(reason, table.line - len(cell), excerpt_of(cell[0][:1000]))
    if not table.rows:
        if not table.has_more_than_a_header:
            raise EmptyError("only a header, and no rows" if table.width else "no value in any cell")
        reading.found()


class _Table:
    """Counts the data rows. Rows that look like notes count only when more data follows them."""

    def __init__(self, rows: "RowReader", *, skipped: int) -> None:
        self._reader, self._skipped = rows, skipped
        self.rows = self.width = self._named_width = 0
        # The line of the first ragged row.
        self.ragged = 0
        self.last: Row = []
        # What was taken for a title or a note may be all the data of a table with one column.
        self.has_more_than_a_header = False
        self._notes = self._first_short_note = 0
        self._after_gap = False

    @property
    def line(self) -> int:
        return self._reader.line_num

    def read(self, titles: int) -> None:
        row: Row = []
        for row in islice(self._reader, self._skipped + titles):
            self.has_more_than_a_header = titles > 0 and _is_filled(row)
        for row in self._reader:
            if _is_filled(row):
                self.width = len(row)
                self._named_width = max(number for number, cell in enumerate(row, 1) if cell.strip())
                break
        width, plain, is_unsure = self.width, 0, False
        try:
            for row in self._reader:
                # Nearly every row goes the first way, which therefore does nothing else.
                if len(row) == width and not is_unsure and (row[0] or any(row)):
                    plain += 1
                else:
                    is_unsure = self._take_unusual(row)
        finally:
            self.rows += plain
        self.last = row

    def _take_unusual(self, row: Row) -> bool:
        """True while it is open whether the table has ended."""
        if not _is_filled(row):
            self._after_gap = True
            return True
        is_short = len(row) < self._named_width
        is_one_cell = self._named_width > 1 and not any(row[1:])
        if (is_one_cell and is_short) or (self._after_gap and (is_one_cell or is_short)):
            self._notes += 1
            self._first_short_note = self._first_short_note or (self.line if is_short else 0)
            self.has_more_than_a_header |= not is_short or not is_one_cell or not self._after_gap
            return True
        is_ragged = is_short or any(row[self.width :])
        self.ragged = self.ragged or self._first_short_note or (self.line if is_ragged else 0)
        self.rows += 1 + self._notes
        self._notes, self._first_short_note, self._after_gap = 0, 0, False
        return False


def _is_filled(row: Row) -> bool:
    return any(cell.strip(" \t\x1a") for cell in row)


def _titles(rows: list[Row]) -> int:
    """How many rows stand above the header: blank ones, and those with one cell, or far fewer than the table has."""
    width = _usual_width(rows[1:] or rows)[1]
    for number, (row, following) in enumerate(zip(rows, [*rows[1:], None], strict=False)):
        filled = sum(map(bool, map(str.strip, row)))
        stands_apart = following is not None and not _is_filled(following)
        is_title = filled == 1 and (bool(row[0].strip()) or stands_apart)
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


def _blocks_of_lines(texts: Iterator[str]) -> Iterator[StringIO]:
    held: list[str] = []
    for text in texts:
        # A CR at the very end may be half of a line end.
        if end := max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1:
            yield StringIO("".join([*held, text[:end]]), newline="")
            held.clear()
        held.append(text[end:])
        if not end and sum(map(len, held)) > MAX_CELL_CHARS:
            raise NotJudgedError(f"A line is longer than the limit of {MAX_CELL_CHARS:,} characters.")
    yield StringIO("".join(held), newline="")


def _require_text(start: bytes) -> None:
    if is_binary(start) or start.startswith(_DOCUMENT) or not start.strip(b"\0"):
        raise InvalidError("the file is not text, and so is no table")
    if start.count(0) > len(start) // 4 and not start.startswith(WIDE_MARKS):
        if b"\0\0\0\0" in start:
            raise InvalidError("the file is not text, and so is no table")
        raise NotJudgedError("It is full of NUL bytes, as UTF-16 without a byte order mark is.")
    if json.is_json_so_far(start) or xml.is_xml_so_far(start):
        raise InvalidError("the file is JSON or XML, and no table")


def _looks_like_a_table(start: bytes) -> bool:
    """Prose has commas too, but not the same number on every line."""
    if start.startswith(_DOCUMENT) or json.is_json_so_far(start) or xml.is_xml_so_far(start):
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
