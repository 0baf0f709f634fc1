"""Counting the data rows of a table, and noticing the ragged ones."""

import csv
from collections.abc import Iterator
from io import StringIO
from itertools import chain, islice

from disthealth_core.content.chunks import count_lines
from disthealth_core.content.findings import NotJudgedError

# The csv module takes four bytes for each character of a cell, and doubles its buffer as that grows.
MAX_CELL_CHARS = 2**25 - 1
_BLOCK_CHARS = 32 * 1024

Row = list[str]


class RowCounter:
    """Rows that look like notes under the table count only when more data follows them."""

    def __init__(self, texts: Iterator[str], delimiter: str) -> None:
        self._delimiter = delimiter
        # The blank line at the end gives an empty row, unless a quoted cell is still open and swallows it.
        self._reader = csv.reader(chain(chain.from_iterable(self._to_parse(texts)), ["\n"]), delimiter=delimiter)
        self.rows = self.width = self._named_width = 0
        # The line of the first ragged row.
        self.ragged = 0
        # The quoted cell that the file ends in.
        self.open_cell: str | None = None
        # What was taken for a title or a note may be all the data of a table with one column.
        self.has_more_than_a_header = False
        self._notes = self._first_short_note = self._lines_not_parsed = 0
        self._after_gap = False
        # The reader's line at the end of the last ordinary row.
        self._settled_at = -1

    @property
    def line(self) -> int:
        return self._reader.line_num + self._lines_not_parsed

    def read(self, *, skipped: int, titles: int) -> None:
        reader, row = self._reader, Row()
        for row in islice(reader, skipped + titles):
            self.has_more_than_a_header = titles > 0 and is_filled(row)
        for row in reader:
            if is_filled(row):
                self.width = len(row)
                self._named_width = max(number for number, cell in enumerate(row, 1) if cell.strip())
                break
        width, is_unsure = self.width, False
        for row in reader:
            if len(row) == width and not is_unsure and any(row):
                self.rows += 1
                self._settled_at = reader.line_num
            else:
                is_unsure = self._take_unusual(row)
        self.open_cell = row[-1][:-1] if row else None

    def _to_parse(self, texts: Iterator[str]) -> Iterator[StringIO]:
        """The blocks of lines that need the csv module. Those with only ordinary rows are counted here."""
        for block in _blocks_of_lines(texts):
            is_between_rows = self._settled_at == self._reader.line_num
            if is_between_rows and (rows := ordinary_rows(raw := block.encode(), self._delimiter.encode(), self.width)):
                self.rows += rows
                self._lines_not_parsed += count_lines(raw)
            else:
                yield StringIO(block, newline="")

    def _take_unusual(self, row: Row) -> bool:
        """True while it is open whether the table has ended."""
        if not is_filled(row):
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


def is_filled(row: Row) -> bool:
    return any(cell.strip(" \t\x1a\0") for cell in row)


def ordinary_rows(block: bytes, delimiter: bytes, width: int) -> int:
    """The number of rows, if every one is filled, `width` cells wide and quoted in the usual way; otherwise 0.

    It makes no cells, and is therefore three times as fast as the csv module.
    """
    text, line_end = b"\n" + block, b"\r\n" if block.endswith(b"\r\n") else b"\n"
    if len(delimiter) > 1:
        return 0
    if b'"' in block:
        parts = text.split(b'"')
        if len(parts) % 2 == 0 or (b"" in parts[1::2] and _may_be_unfilled(text, delimiter, width)):
            return 0
        # Each quoted cell becomes one quote. That reading is right if each of them then stands first in its cell.
        outside = list(filter(None, parts[::2]))
        text = b'"'.join(outside)
        if text.count(delimiter + b'"') + text.count(b'\n"') != len(outside) - 1:
            return 0
    bare_row = delimiter * (width - 1) + line_end
    skeleton = text.translate(None, bytes(range(256)).translate(None, delimiter + b"\r\n"))
    rows = len(skeleton) // len(bare_row)
    if skeleton != b"\n" + bare_row * rows or b"\n" + bare_row in text or not block.endswith(b"\n"):
        return 0
    return rows if line_end == b"\n" or text.count(line_end) == rows else 0


def _may_be_unfilled(text: bytes, delimiter: bytes, width: int) -> bool:
    return b"\n" + delimiter * (width - 1) + b"\n" in text.translate(None, b'"\r')


def _blocks_of_lines(texts: Iterator[str]) -> Iterator[str]:
    held, held_chars = list[str](), 0
    for piece in (text[at : at + _BLOCK_CHARS] for text in texts for at in range(0, len(text), _BLOCK_CHARS)):
        # A CR at the very end may be half of a line end.
        if end := (piece.rfind("\n") + 1 or piece.rfind("\r", 0, -1) + 1):
            yield "".join([*held, piece[:end]])
            held, held_chars = [], 0
        held.append(piece[end:])
        if (held_chars := held_chars + len(held[-1])) > MAX_CELL_CHARS:
            raise NotJudgedError(f"A line is longer than the limit of {MAX_CELL_CHARS:,} characters.")
    yield "".join(held)
