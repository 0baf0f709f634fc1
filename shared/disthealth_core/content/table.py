"""The rows of a table, from CSV or a workbook: where its header is, which rows are records, and its columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise, repeat, zip_longest
from typing import NamedTuple

from disthealth.documents import ColumnType
from disthealth_core.content.columns import KEPT_COLUMNS, TYPED_RECORDS, Columns, type_of, type_of_all, unquoted, wider

Row = list[str]

# The header is looked for in this many rows, apart from comments, or in this much text.
_SAMPLED_ROWS, _SAMPLED_CHARS = 100, 500_000
# A row is compared with this many below it.
_COMPARED_ROWS = 12
_TYPED_CHARS = 200_000
_BLANKS = " \t\x1a\0\xa0"
_COMMENT_MARKS = ("#", "//", "/*", "--", "%")
_NUMERIC = ("integer", "number")
_YEAR = re.compile(r"\s*(?:1[89]|2[01])\d\d\s*").fullmatch
_TOTAL = re.compile(r"(?i)\s*(?:grand |sub-?|eind)?(?:tota(?:a?l|le|ls|ux)|summe|sum|(?:ins)?gesamt)\s*:?\s*").fullmatch
# What a code, an address or a time has, and a column's name seldom does.
_MAY_BE_A_VALUE = re.compile(r"[\d@]|://").search


class Table:
    """Titles and comments above the table, units under its header, and notes and a total below it are no records.

    The rows of a workbook's `grid` end with their last value, so none of them is too short. `line` tells where the
    latest row ended.
    """

    def __init__(self, *, with_types: bool, is_grid: bool = False, line: Callable[[], int] = lambda: 1) -> None:
        self._is_grid, self._line = is_grid, line
        self._types: dict[int, ColumnType | None] = {}
        # Records are typed some at a time, a column after the other, which is several times as fast.
        self._untyped, self._untyped_chars, self._left_to_type = list[Row](), 0, TYPED_RECORDS if with_types else 0
        self.header: Row | None = None
        self.width = self._named_width = self._rows = 0
        # The line of the first ragged row.
        self.ragged = 0
        self.last_record = Row()
        self._notes = self._first_short_note = 0
        self._after_gap = self._may_have_data = False
        # The next row of the usual width is a record, and needs no closer look.
        self.only_counts = False

    @property
    def records(self) -> int:
        return self._rows - (self._rows > 1 and _is_total(self.last_record))

    @property
    def has_data(self) -> bool:
        """What was taken for a title or a note may be all the data of a table with one column."""
        return self._rows > 0 or self._may_have_data

    @property
    def filled_columns(self) -> set[int]:
        """Those that have a name, or a value in the last record."""
        return {at for row in (self.header or [], self.last_record) for at, cell in enumerate(row) if cell}

    def read(self, rows: Iterator[Row]) -> None:
        """What `rows` raises passes through, and the rows before it count."""
        sample, lines = list[Row](), list[int]()
        try:
            for row in islice(rows, _COMPARED_ROWS):
                sample.append(row)
                lines.append(self._line())
            comments = chars = 0
            for row in () if _starts_plainly(sample) else rows:
                sample.append(row)
                lines.append(self._line())
                comments += bool(row) and row[0].startswith("#")
                chars += len(row) + sum(map(len, row))
                if len(sample) - comments >= _SAMPLED_ROWS or chars > _SAMPLED_CHARS:
                    break
        finally:
            self._begin(sample, lines)
        del sample
        width = self.width
        for row in rows:
            if self.only_counts and len(row) == width and any(row):
                self._rows += 1
                self.last_record = row
            elif row:
                self._take(row)
            else:
                self._after_gap, self.only_counts = True, False

    def add_records(self, count: int, last: Row) -> None:
        """For ordinary rows that were counted in a quicker way."""
        self._rows, self.last_record = self._rows + count, last

    def columns(self) -> Columns:
        """A column with neither a name nor a value is none."""
        self._type_records()
        types = self._types
        if self.header is None:
            filled = filter(None, (types[at] for at in sorted(types)))
            return [(f"column {number}", one) for number, one in enumerate(filled, 1)]
        names = (unquoted(cell.strip(_BLANKS)) for cell in self.header)
        return [(name, types.get(at) or "string") for at, name in enumerate(names) if name or types.get(at)]

    def _begin(self, sample: list[Row], lines: list[int]) -> None:
        if self._is_grid:
            width = max(map(len, sample), default=0)
            sample = [row + [""] * (width - len(row)) for row in sample]
        if (layout := _layout(sample)) is None:
            return
        if self._is_grid and len("".join(sample[layout.top]).split()) > 2 and sum(map(_filled, sample)) == 1:
            # A sheet may well hold one text and nothing else.
            layout = _Layout(layout.top, layout.top)
        top = sample[layout.top]
        self.header, self.width = top if layout.has_header else None, len(top)
        self._named_width = max(at for at, cell in enumerate(top, 1) if cell.strip(_BLANKS))
        above = sample[layout.top - 1] if layout.top else []
        self._may_have_data = len(above) == 1 and _filled(above) > 0 and not above[0].startswith(_COMMENT_MARKS)
        for row, line in zip(sample[layout.first_record :], lines[layout.first_record :], strict=True):
            if self.only_counts and len(row) == self.width and any(row):
                self.add_records(1, row)
            else:
                self._take(row, line)

    def _take(self, row: Row, line: int = 0) -> None:
        """Rows that look like notes count only when more data follows them. `line` is for a row read earlier."""
        is_short = len(row) < self._named_width and not self._is_grid
        # Only whether it has no value, one or more matters, which its first cells mostly tell.
        filled = 2 if len(row) > 1 and row[0].strip(_BLANKS) and row[1].strip(_BLANKS) else _filled(row)
        if not filled:
            self._after_gap, self.only_counts = True, False
            return
        if not self.width:
            self.width = self._named_width = len(row)
        is_one_cell = filled == 1 < self._named_width
        if is_short or is_one_cell:
            if row[0].startswith("#") and (is_short or _is_comment(row, 2)):
                return
            if self._after_gap or (is_one_cell and is_short):
                self._notes, self.only_counts = self._notes + 1, False
                self._first_short_note = self._first_short_note or ((line or self._line()) if is_short else 0)
                self._may_have_data |= not (is_one_cell and self._after_gap)
                return
        if not self.ragged:
            is_ragged = is_short or (len(row) > self.width and _filled(row[self.width :]) > 0)
            self.ragged = self._first_short_note or ((line or self._line()) if is_ragged else 0)
        self._rows, self.last_record = self._rows + 1 + self._notes, row
        self._notes, self._first_short_note, self._after_gap = 0, 0, False
        if self._left_to_type and row != self.header and not _is_total(row):
            self._untyped.append(row)
            self._left_to_type -= 1
            self._untyped_chars += len(row) + sum(map(len, row))
            if self._untyped_chars > _TYPED_CHARS:
                self._type_records()
        self.only_counts = not self._left_to_type

    def _type_records(self) -> None:
        for at, column in enumerate(islice(zip_longest(*self._untyped, fillvalue=""), KEPT_COLUMNS)):
            self._types[at] = type_of_all(set(column), self._types.get(at))
        self._untyped, self._untyped_chars = [], 0


class _Layout(NamedTuple):
    # The places of the header, or else of the first record, and of the first record.
    top: int
    first_record: int

    @property
    def has_header(self) -> bool:
        return self.first_record > self.top


def _starts_plainly(rows: list[Row]) -> bool:
    """As most tables do: with a row that has a value in every cell, and others as wide.

    Rows of two cells may be the facts about an export that stand above its table.
    """
    width = len(rows[0]) if rows else 0
    return width > 2 and {*map(len, rows)} == {width} and _filled(rows[0]) == width and "#" not in rows[0][0]


def _layout(rows: list[Row]) -> _Layout | None:
    """None when there is nothing but comments and blanks."""
    if (top := 0 if _starts_plainly(rows) else _top(rows)) is None:
        return None
    body = _below(rows, top)
    if not _holds_values(rows[top], body):
        has_units = len(body) > 2 and rows[top + 1] is body[0] and _holds_units(body[0], body[1:])
        return _Layout(top, top + 1 + has_units)
    # Some programs write the header as a comment.
    is_commented = top and _filled(rows[top - 1]) == len(rows[top]) > 1 and rows[top - 1][0].startswith("#")
    return _Layout(top - 1 if is_commented else top, top)


def _top(rows: list[Row]) -> int | None:
    """The first row that is no title, no comment, and no row of names for groups of columns."""
    fills = list(map(_filled, rows))
    plain = [filled for row, filled in zip(rows, fills, strict=True) if filled and not row[0].startswith("#")]
    counts = Counter(plain or filter(None, fills))
    # The number of values in the rows that hold the most of them.
    usual = max(counts, key=lambda filled: (filled * counts[filled], filled), default=0)
    places = [at for at, filled in enumerate(fills) if filled and not _is_comment(rows[at], usual)]
    if not places:
        return None
    full = next((at for at in places if fills[at] >= usual), places[0])
    if full == places[0] or _votes(rows[full], _below(rows, full)) > 0:
        return full
    margin = min(next(n for n, cell in enumerate(rows[at]) if cell.strip(_BLANKS)) for at in places)

    def is_title(at: int) -> bool:
        stands_apart = not fills[at + 1]
        # The first column of a table often has no name.
        lacks_a_corner = fills[at] == usual - 1 and not rows[at][margin].strip() and not stands_apart
        return (stands_apart or 2 * fills[at] <= usual) and not lacks_a_corner

    return next(at for at in places if at == full or not is_title(at))


def _below(rows: list[Row], at: int) -> list[Row]:
    """The rows to compare one with. Tables that were joined end to end repeat their header."""
    top = rows[at]
    others = (row for row in rows[at + 1 :] if any(row) and (len(top) == 1 or row != top) and row[0][:2] != "# ")
    return list(islice(others, _COMPARED_ROWS))


def _holds_values(row: Row, body: list[Row]) -> bool:
    if not body and _filled(row) == 1:
        return False
    recurs = not set(filter(None, row)).isdisjoint(chain.from_iterable(body))
    may_be_values = recurs or _MAY_BE_A_VALUE(" ".join(row)) is not None
    return may_be_values and _votes(row, body) < 0


def _votes(row: Row, body: list[Row]) -> int:
    """How many cells of a row differ from those below them as a name does, less how many are like them."""
    names = values = 0
    labels = _labels(row)
    for at, cell in enumerate(row[:200]):
        own, column = type_of(cell), _column(body, at)
        if own is None:
            continue
        theirs = type_of_all(column)
        if own == "string" and theirs in ("string", None):
            values += cell in column or _is_shaped_like(cell, column)
        elif own == "string" or at in labels or (_YEAR(cell) and column and not any(map(_YEAR, column))):
            names += 1
        elif theirs is None or wider(own, theirs) != "string":
            values += 1
        elif theirs != "string":
            # Dates or hours may name columns of numbers.
            names += own not in _NUMERIC
    return names - values


def _labels(row: Row) -> set[int]:
    """The places of numbers that count on in even steps, as years, weeks or hours do above their columns."""
    numbers = {at: int(cell.strip()) for at, cell in enumerate(row) if cell.strip().isdecimal() and len(cell) < 9}
    steps = {after - before for before, after in pairwise(numbers.values())}
    are_years = len(numbers) > 1 and all(_YEAR(row[at]) for at in numbers)
    return set(numbers) if (are_years and 0 not in steps) or (len(numbers) > 5 and steps == {1}) else set()


def _is_shaped_like(cell: str, column: list[str]) -> bool:
    def shape(text: str) -> str:
        # Letters with a number attached make names too, such as "field1", so those letters must be the same.
        return re.sub(r"\d+", "9", re.sub(r"\b[^\W\d]+\b", "a", re.sub(r"\S+@\S+|\w+://\S+", "@", text[:100])))

    return bool(_MAY_BE_A_VALUE(cell)) and 2 * list(map(shape, column)).count(shape(cell)) > len(column)


def _holds_units(row: Row, body: list[Row]) -> bool:
    """A row with a short word or a sign above columns of numbers or dates, and nothing else."""
    cells = ((at, cell.strip()) for at, cell in enumerate(row) if cell.strip())
    return not any(map(str.isdecimal, row)) and all(
        len(cell) < 20 and type_of(cell) in ("string", None) and type_of_all(_column(body, at)) not in ("string", None)
        for at, cell in cells
    )


def _column(rows: list[Row], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row) and row[at].strip() and not _is_total(row)]


def _is_comment(row: Row, usual_width: int) -> bool:
    """A header may start with "#" or "#id", and a value with "#fff"."""
    first = row[0].strip()
    return first.startswith(("# ", "##")) or (first.startswith("#") and (_filled(row) < usual_width or row == ["#"]))


def _is_total(row: Row) -> bool:
    cells = filter(None, row)
    return bool(_TOTAL(next(cells, ""))) and all(type_of(cell) in (*_NUMERIC, None) for cell in cells)


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row, repeat(_BLANKS))))
