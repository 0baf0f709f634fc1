"""What the rows of a table are: where its header stands, and which rows are titles, comments, units or a footer."""

import re
from collections import Counter
from itertools import chain, islice, pairwise, repeat
from typing import NamedTuple

from disthealth_core.content.columns import type_of, type_of_all, wider

Row = list[str]

# A row is compared with this many below it.
COMPARED_ROWS = 12
BLANKS = " \t\x1a\0\xa0"
_COMMENT_MARKS = ("#", "//", "/*", "--", "%")
_NUMERIC = ("integer", "number")
_YEAR = re.compile(r"\s*(?:1[89]|2[01])\d\d\s*").fullmatch
_TOTAL = re.compile(r"(?i)\s*(?:grand |sub-?|eind)?(?:tota(?:a?l|le|ls|ux)|summe|sum|(?:ins)?gesamt)\s*:?\s*").fullmatch
_FOOTNOTE = re.compile(r"(?i)(?:source|bron|quelle|fuente|note|noot|hinweis|updated)s? ?:|\(\d\) ").match
_NUMBERED = re.compile(r"(\D{0,60}[^\W\d])\W?(\d\d?)\s*+").fullmatch
_NAME = re.compile(r"\s*+[^\W\d]\w").match
# Of facts about an export, which may be as wide as its table.
_MOST_PREAMBLE_ROWS = 6
# What a code, an address or a time has, and a column's name seldom does.
_MAY_BE_A_VALUE = re.compile(r"[\d@]|://").search


class Layout(NamedTuple):
    # The places of the header, or else of the first record, and of the first record.
    top: int
    first_record: int

    @property
    def has_header(self) -> bool:
        return self.first_record > self.top


def starts_plainly(rows: list[Row]) -> bool:
    """As most tables do: with a row that has a value in every cell, and others as wide.

    Rows of two cells may be the facts about an export that stand above its table.
    """
    width = len(rows[0]) if rows else 0
    if not (width > 2 and {*map(len, rows)} == {width} and filled_in(rows[0]) == width and all(map(any, rows))):
        return False
    return "#" not in rows[0][0] and not rows[0][0].startswith(_COMMENT_MARKS)


def may_name_a_column(text: str, below: Row) -> bool:
    """A line above a row may be the header of one column, whose value has commas in it."""
    is_title = len(text.split()) > 1 and len(below) > 2 and not any(cell.startswith(" ") for cell in below)
    return bool(text.strip(BLANKS)) and not text.startswith(_COMMENT_MARKS) and not is_title


def layout_of(rows: list[Row]) -> Layout | None:
    """None when there is nothing but comments and blanks."""
    if (top := 0 if starts_plainly(rows) else _top(rows)) is None:
        return None
    body = _below(rows, top)
    if not _holds_values(rows[top], body):
        has_units = len(body) > 2 and rows[top + 1] is body[0] and _holds_units(body[0], body[1:])
        return Layout(top, top + 1 + has_units)
    # Some programs write the header as a comment.
    above = next((at for at in reversed(range(top)) if any(rows[at])), top)
    is_commented = filled_in(rows[above]) == len(rows[top]) > 1 and re.fullmatch("#[^:]*", rows[above][0])
    return Layout(above if is_commented else top, top)


def _top(rows: list[Row]) -> int | None:
    """The first row that is no title, no comment, and no row of names for groups of columns."""
    fills = list(map(filled_in, rows))
    plain = [filled for row, filled in zip(rows, fills, strict=True) if filled and not row[0].startswith("#")]
    counts = Counter(plain or filter(None, fills))
    # The number of values in the rows that hold the most of them.
    usual = max(counts, key=lambda filled: (filled * counts[filled], filled), default=0)
    places = [at for at, filled in enumerate(fills) if filled and not is_comment(rows[at], usual)]
    if not places:
        return None
    full = next((at for at in places if fills[at] >= usual), places[0])
    if full == places[0]:
        return _past_preamble(rows, [at for at in places if fills[at] >= usual], fills)
    if _votes(rows[full], _below(rows, full)) > 0:
        return full
    margin = min(next(n for n, cell in enumerate(rows[at]) if cell.strip(BLANKS)) for at in places)

    def is_title(at: int) -> bool:
        stands_apart = not fills[at + 1]
        # The first column of a table often has no name.
        lacks_a_corner = fills[at] == usual - 1 and not rows[at][margin].strip() and not stands_apart
        return (stands_apart or 2 * fills[at] <= usual) and not lacks_a_corner

    return next(at for at in places if at == full or not is_title(at))


def _past_preamble(rows: list[Row], full: list[int], fills: list[int]) -> int:
    """What is as wide as the table is still no header when it is set apart from a row that plainly is one."""
    for count, (before, at) in enumerate(pairwise(full[: _MOST_PREAMBLE_ROWS + 1]), 1):
        preamble = [rows[one] for one in full[:count]]
        # A blank line may follow a header too, but that has no date or page number.
        may_be_facts = count > 1 or _MAY_BE_A_VALUE(" ".join(preamble[0]))
        is_commented = all(row[0].startswith(_COMMENT_MARKS) for row in preamble)
        is_set_apart = (0 in fills[before:at] and may_be_facts) or is_commented
        # Some files have a blank line after every row, and some a small table above a large one.
        if not is_set_apart or at + 1 not in full:
            continue
        body, is_a_table = _below(rows, at), count > 1 and _votes(preamble[0], preamble[1:]) > 0
        if len(body) > count and not is_a_table:
            has_names = all(map(_NAME, filter(None, rows[at]))) and _votes(rows[at], body) > 0
            return at if has_names and rows[at] != preamble[0] else full[0]
    return full[0]


def _below(rows: list[Row], at: int) -> list[Row]:
    """The rows to compare one with. Tables that were joined end to end repeat their header."""
    top = rows[at]
    others = (row for row in rows[at + 1 :] if any(row) and (len(top) == 1 or row != top) and row[0][:2] != "# ")
    return list(islice(others, COMPARED_ROWS))


def _holds_values(row: Row, body: list[Row]) -> bool:
    if not body and filled_in(row) == 1:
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
            values += cell in column or (_is_shaped_like(cell, column) and not _is_numbered_name(cell, row, column))
        elif own == "string" or at in labels or (_YEAR(cell) and column and not any(map(_YEAR, column))):
            names += 1
        elif theirs is None or wider(own, theirs) != "string":
            values += 1
        elif theirs != "string":
            # Dates or hours may name columns of numbers.
            names += own not in _NUMERIC
    return names - values


def _labels(row: Row) -> set[int]:
    """The places of numbers that count on in even steps, as years, weeks or ages do above their columns."""
    numbers = {at: int(cell.strip()) for at, cell in enumerate(row) if cell.strip().isdecimal() and len(cell) < 9}
    steps = {after - before for before, after in pairwise(numbers.values())}
    are_years = len(numbers) > 1 and all(_YEAR(row[at]) for at in numbers)
    count_on = (len(numbers) > 5 and steps == {1}) or (
        len(numbers) > 3 and steps in ({5}, {10}) and 0 in numbers.values()
    )
    return set(numbers) if (are_years and 0 not in steps) or count_on else set()


def _is_numbered_name(cell: str, row: Row, column: list[str]) -> bool:
    """Such as "Address 2": its row has the first of that series, and the values below it are not of the series."""

    def numbers_in(cells: list[str]) -> list[str]:
        return [found[2] for found in map(_NUMBERED, cells) if found and own and found[1] == own[1]]

    own, is_a_day = _NUMBERED(cell), type_of(f"{cell} 2000") == "date"
    return not is_a_day and "1" in numbers_in(row[:200]) and not numbers_in(column)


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
    return [row[at] for row in rows if at < len(row) and row[at].strip() and not is_footer(row)]


def is_comment(row: Row, usual_width: int) -> bool:
    """A header may start with "#" or "#id", and a value with "#fff"."""
    first = row[0].strip()
    return first.startswith(("# ", "##")) or (first.startswith("#") and (filled_in(row) < usual_width or row == ["#"]))


def is_footer(row: Row) -> bool:
    """A total, or a note that stands right under the records."""
    cells = filter(None, row)
    if _FOOTNOTE(first := next(cells, "")):
        return filled_in(row) == 1 + first.rstrip().endswith(":") < len(row)
    return bool(_TOTAL(first)) and all(type_of(cell) in (*_NUMERIC, None) for cell in cells)


def filled_in(row: Row) -> int:
    return sum(map(bool, map(str.strip, row, repeat(BLANKS))))
