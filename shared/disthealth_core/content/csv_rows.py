"""The rows of CSV and TSV: which dialect they are in, and how to get through millions of them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from io import StringIO
from itertools import chain, islice
from typing import Any, NamedTuple

from disthealth_core.content.chunks import count_lines
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.table import Table
from disthealth_core.content.table_layout import Row

# The csv module takes four bytes for each character of a cell, and doubles its buffer as that grows.
MAX_CELL_CHARS = 2**25 - 1
_BLOCK_CHARS = 32 * 1024
_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 100


class Dialect(NamedTuple):
    delimiter: str
    has_quoting: bool = True
    # A blank follows each delimiter, also before a quote.
    has_blanks: bool = False

    def reader(self, lines: Iterable[str]) -> Any:
        quoting = csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=self.has_blanks)  # type: ignore[arg-type]

    def sampled_rows(self, sample: str) -> list[Row]:
        return list(islice(filter(None, self.reader(StringIO(sample, newline=""))), _SAMPLED_ROWS))


def dialect_of(sample: str, usual: str, *, is_certain: bool = False) -> Dialect:
    """The one that splits most rows into the same number of cells. Of two that do equally well, the earlier."""
    candidates = []
    for delimiter in [usual, *(one for one in _DELIMITERS if one != usual and one in sample and not is_certain)]:
        # TSV has no quoting, though spreadsheets quote a cell with a line break, and some programs every text.
        if delimiter == "\t" and not re.match(r'"[^"\t]*"[\t\r\n]', sample):
            candidates.append(Dialect(delimiter, has_quoting=False))
        if delimiter != "\t" or '"' in sample:
            candidates.append(Dialect(delimiter))
        if f'{delimiter} "' in sample:
            candidates.append(Dialect(delimiter, has_blanks=True))

    def fit(dialect: Dialect) -> tuple[float, int]:
        rows = dialect.sampled_rows(sample)
        count, width = usual_width(rows)
        # Without quoting, a cell with a line break makes more rows, and with it a lone quote makes fewer.
        return (count - (len(rows) - count) / 2 if width > 1 else -_SAMPLED_ROWS), width if width > 1 else 0

    return max(candidates, key=fit) if len(candidates) > 1 else candidates[0]


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the most common width, and that width."""
    return max(((count, width) for width, count in Counter(map(len, rows)).items()), default=(0, 0))


class CsvRows:
    """Reads a text into its `table`."""

    def __init__(self, texts: Iterator[str], dialect: Dialect, *, with_types: bool) -> None:
        self._dialect, self.table = dialect, Table(with_types=with_types, line=lambda: self.line)
        # The blank line at the end gives an empty row, unless a quoted cell is still open and swallows it.
        self._reader = dialect.reader(chain(chain.from_iterable(self._to_parse(texts)), ["\n"]))
        # The quoted cell that the file ends in.
        self.open_cell: str | None = None
        self._row_ended_at = self._lines_not_parsed = 0
        self._row, self._has_backslash_escapes = Row(), False

    @property
    def line(self) -> int:
        return int(self._reader.line_num + self._lines_not_parsed)

    def read(self, *, skipped_rows: int) -> None:
        self.table.read(islice(self._rows(), skipped_rows, None))

    def _rows(self) -> Iterator[Row]:
        reader, row = self._reader, Row()
        for row in reader:
            self._row_ended_at, self._row = reader.line_num, row
            yield row
        self.open_cell = row[-1][:-1] if row else None

    def _to_parse(self, texts: Iterator[str]) -> Iterator[Iterable[str]]:
        """The blocks of lines that need the csv module. Those with only ordinary rows are counted here."""
        delimiter, has_quoting = self._dialect.delimiter, self._dialect.has_quoting
        for block in _blocks_of_lines(texts):
            may_escape = has_quoting and "\\" in block and ('\\"' in block or f"\\{delimiter}" in block)
            is_between_rows = self.table.only_counts and self._row_ended_at == self._reader.line_num
            if is_between_rows and self._counted(
                _doubled(block) if may_escape and self._has_backslash_escapes else block
            ):
                continue
            lines = StringIO(block, newline="")
            yield map(self._without_escapes, lines) if may_escape else lines

    def _counted(self, block: str) -> bool:
        raw, delimiter = block.encode(errors="surrogateescape"), self._dialect.delimiter
        if rows := ordinary_rows(
            raw if self._dialect.has_quoting else raw.replace(b'"', b"'"), delimiter.encode(), self.table.width
        ):
            last_line = block[block.rfind("\n", 0, -1) + 1 :]
            self.table.add_records(rows, last_line.rstrip().replace('"', "").split(delimiter))
            self._lines_not_parsed += count_lines(raw)
        return rows > 0

    def _without_escapes(self, line: str) -> str:
        """A line with quotes or delimiters escaped by a backslash, in the usual spelling.

        A backslash may also end a cell, as in a path. So each line is read in the way in which its quotes are sound.
        """
        delimiter, is_inside_cell = self._dialect.delimiter, self._row_ended_at != self._reader.line_num
        if '\\"' not in line:
            unescaped = line.replace(f"\\{delimiter}", "")
            fits = (
                not is_inside_cell
                and '"' not in line
                and unescaped.count(delimiter) + 1 == (self.table.width or len(self._row))
            )
            return line.replace(f"\\{delimiter}", " ") if fits else line
        doubled = _doubled(line)
        usual, escaped = (_soundness('"' * is_inside_cell + one, delimiter) for one in (line, doubled))
        if escaped > usual or (usual and not escaped):
            self._has_backslash_escapes = escaped > usual
        return doubled if self._has_backslash_escapes else line


def _doubled(text: str) -> str:
    """With each quote that a backslash escapes doubled. Two backslashes escape each other."""
    return "\\\\".join(part.replace('\\"', '""') for part in text.split("\\\\"))


def _soundness(line: str, delimiter: str) -> int:
    """2 when the line's quotes are as RFC 4180 has them, 1 when its last cell is still open, and otherwise 0."""
    found = _sound_line(delimiter).fullmatch(line)
    return 0 if found is None else 1 if found["open"] else 2


@lru_cache(maxsize=8)
def _sound_line(delimiter: str) -> re.Pattern[str]:
    between = re.escape(delimiter)
    opened, bare = ' ?"(?:[^"]++|"")*+', f'[^"{between}]*+'
    return re.compile(f'(?:(?:{opened}"|{bare}){between})*+(?:(?P<open>{opened})|{opened}"[\r\n]*|{bare})')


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
