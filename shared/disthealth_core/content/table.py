"""The rows of a table, from CSV or a workbook, as they pass: how many are records, and its columns."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest

from disthealth.documents import ColumnType
from disthealth_core.content.columns import KEPT_COLUMNS, TYPED_RECORDS, Columns, type_of_all, unquoted
from disthealth_core.content.table_layout import (
    BLANKS,
    COMPARED_ROWS,
    Layout,
    Row,
    filled_in,
    is_comment,
    is_footer,
    layout_of,
    may_name_a_column,
    starts_plainly,
)

# The header is looked for in this many rows, apart from comments, or in this much text.
_SAMPLED_ROWS, _SAMPLED_CHARS = 100, 500_000
_TYPED_CHARS = 200_000
# What an export has in place of its records when it has none.
_NO_RECORDS = re.compile(
    r"(?i)\W*(?:no|0|geen|keine|aucune?)\s+(?:matching\s+)?(?:data|daten|rows|records?|r[eé]sult|gegevens|donn[eé]e)"
).match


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
        self._first_note = ""
        self._after_gap = self._may_have_data = False
        # The next row of the usual width is a record, and needs no closer look.
        self.only_counts = False

    @property
    def records(self) -> int:
        return self._rows - (self._rows > 1 and is_footer(self.last_record))

    @property
    def has_data(self) -> bool:
        """What was taken for a title or a note may be all the data of a table with one column."""
        return self._rows > 0 or self._may_have_data

    @property
    def short_ending(self) -> str:
        """The first cell of what ends the table with too few cells, unless a blank line sets that apart."""
        if self._notes:
            return self._first_note
        return self.last_record[0] if 0 < len(self.last_record) < self._named_width else ""

    @property
    def filled_columns(self) -> set[int]:
        """Those that have a name, or a value in the last record."""
        return {at for row in (self.header or [], self.last_record) for at, cell in enumerate(row) if cell}

    def read(self, rows: Iterator[Row]) -> None:
        """What `rows` raises passes through, and the rows before it count."""
        sample, lines = list[Row](), list[int]()
        try:
            for row in islice(rows, COMPARED_ROWS):
                sample.append(row)
                lines.append(self._line())
            comments = chars = 0
            for row in () if starts_plainly(sample) else rows:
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
        names = (unquoted(cell.strip(BLANKS)) for cell in self.header)
        return [(name, types.get(at) or "string") for at, name in enumerate(names) if name or types.get(at)]

    def _begin(self, sample: list[Row], lines: list[int]) -> None:
        if self._is_grid:
            width = max(map(len, sample), default=0)
            sample = [row + [""] * (width - len(row)) for row in sample]
        if (layout := layout_of(sample)) is None:
            return
        if self._is_grid and len("".join(sample[layout.top]).split()) > 2 and sum(map(filled_in, sample)) == 1:
            # A sheet may well hold one text and nothing else.
            layout = Layout(layout.top, layout.top)
        top = sample[layout.top]
        self.header, self.width = top if layout.has_header else None, len(top)
        self._named_width = max(at for at, cell in enumerate(top, 1) if cell.strip(BLANKS))
        above = sample[layout.top - 1] if layout.top else []
        self._may_have_data = len(above) == 1 and may_name_a_column(above[0], top)
        for row, line in zip(sample[layout.first_record :], lines[layout.first_record :], strict=True):
            if self.only_counts and len(row) == self.width and any(row):
                self.add_records(1, row)
            else:
                self._take(row, line)

    def _take(self, row: Row, line: int = 0) -> None:
        """Rows that look like notes count only when more data follows them. `line` is for a row read earlier."""
        is_short = len(row) < self._named_width and not self._is_grid
        # Only whether it has no value, one or more matters, which its first cells mostly tell.
        filled = 2 if len(row) > 1 and row[0].strip(BLANKS) and row[1].strip(BLANKS) else filled_in(row)
        if not filled:
            self._after_gap, self.only_counts = True, False
            return
        if not self.width:
            self.width = self._named_width = len(row)
        is_one_cell = filled == 1 < self._named_width
        if is_short or is_one_cell:
            if is_one_cell and not self._rows and _NO_RECORDS(row[0]):
                return
            if row[0].startswith("#") and (is_short or is_comment(row, 2)):
                return
            if self._after_gap or (is_one_cell and is_short):
                if not self._notes:
                    self._first_note = "" if self._after_gap else row[0]
                self._notes, self.only_counts = self._notes + 1, False
                self._first_short_note = self._first_short_note or ((line or self._line()) if is_short else 0)
                self._may_have_data |= not (is_one_cell and self._after_gap)
                return
        if not self.ragged:
            is_ragged = is_short or (len(row) > self.width and filled_in(row[self.width :]) > 0)
            self.ragged = self._first_short_note or ((line or self._line()) if is_ragged else 0)
        self._rows, self.last_record = self._rows + 1 + self._notes, row
        self._notes, self._first_short_note, self._after_gap = 0, 0, False
        if self._left_to_type and row != self.header and not is_footer(row):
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
