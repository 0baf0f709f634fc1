"""The cells of XLSX and ODS, a row at a time, so that neither a sheet's size nor its empty space costs memory.

Each value is given as text, in one spelling whatever program saved it. An empty row stands for any run of them.
"""

import re
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import groupby, repeat
from posixpath import join, normpath
from tempfile import SpooledTemporaryFile
from typing import IO
from xml.etree.ElementTree import Element

from disthealth_core.content.chunks import Chunks
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.table_layout import Row
from disthealth_core.content.xml_stream import Placed, elements, local_name

Sheets = Iterator[tuple[str, Iterator[Row]]]
# Opens a part of the workbook's zip, by its name in lower case.
Parts = Mapping[str, Callable[[], Chunks]]

# Those of Excel and LibreOffice.
_MAX_COLUMNS, _MAX_ROWS = 16_384, 16_777_216
# The numbers of the formats for dates and times that need no definition (ECMA-376, 18.8.30).
_DATE_FORMATS = {*range(14, 23), *range(27, 37), 45, 47, *range(50, 59)}
_NO_FORMAT_CODES = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|(?i:general)')
_DURATION = re.compile(r"(?i)\[(?:h+|m+|s+)\]")
_ESCAPED_CHARACTER = re.compile(r"_x([0-9A-Fa-f]{4})_")
_STRINGS_IN_MEMORY_BYTES = 4 * 2**20


@contextmanager
def naming_the_part(part: str) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        where = f"{error.reason}, on line {error.line}" if error.line else error.reason
        raise InvalidError(f"the workbook is damaged: its part {part} is broken XML ({where})") from None


def _elements_in(parts: Parts, part: str, *names: str) -> Iterator[Placed]:
    if part not in parts:
        raise NotJudgedError(f"The workbook has no part {part}, where its cells were looked for.")
    with naming_the_part(part):
        yield from elements(parts[part](), names)


def number_text(number: float) -> str:
    """Programs write 15 or 17 digits of the same number."""
    return f"{number:.15g}"


def moment_text(moment: datetime) -> str:
    return moment.isoformat().removesuffix("T00:00:00")


def xlsx_sheets(parts: Parts, *, with_dates: bool) -> Sheets:
    """Without dates, the styles are not read, and a date is given as its number."""
    listed = [one for _, one in _elements_in(parts, "xl/workbook.xml", "workbookPr", "sheet")]
    links = [one for _, one in _elements_in(parts, "xl/_rels/workbook.xml.rels", "Relationship")]

    def targets(kind: str) -> dict[str | None, str]:
        found = {link.get("Id"): link.get("Target", "") for link in links if link.get("Type", "").endswith(kind)}
        return {key: normpath(join("/xl", path.replace("\\", "/"))).lstrip("/").lower() for key, path in found.items()}

    def part(kind: str) -> str:
        return next(iter(targets(kind).values()), f"xl{kind.lower()}.xml")

    worksheets, is_1904 = targets("/worksheet"), any(one.get("date1904") in ("1", "true") for one in listed)
    with SpooledTemporaryFile(_STRINGS_IN_MEMORY_BYTES) as file:
        strings = _SharedStrings(parts, part("/sharedStrings"), file)
        cells = _XlsxCells(strings, _date_styles(parts, part("/styles")) if with_dates else set(), is_1904=is_1904)
        if not worksheets:
            raise NotJudgedError("The workbook names no sheet with cells.")
        for sheet in listed:
            link = next((value for key, value in sheet.items() if key.endswith(":id")), "")
            if link in worksheets:
                yield sheet.get("name", ""), cells.rows(_elements_in(parts, worksheets[link], "row"))


def _date_styles(parts: Parts, part: str) -> set[str]:
    """A date is a number, and only its cell's style tells."""
    is_date = dict.fromkeys(map(str, _DATE_FORMATS), True)
    styles = []
    # The cells can be read without their styles.
    with suppress(InvalidError):
        for path, one in _elements_in(parts, part, "numFmt", "xf") if part in parts else ():
            holder, code = local_name(path[-1].tag) if path else "", one.get("formatCode", "")
            if holder == "numFmts":
                has_date_code = re.search("(?i)[dmyhs]", _NO_FORMAT_CODES.sub("", code))
                is_date[one.get("numFmtId", "")] = bool(has_date_code and not _DURATION.search(code))
            elif holder == "cellXfs":
                styles.append(one.get("numFmtId", ""))
    return {str(number) for number, format_id in enumerate(styles) if is_date.get(format_id)}


class _SharedStrings:
    """The texts that cells refer to by number. There may be millions, so they are read when needed, into a file."""

    def __init__(self, parts: Parts, part: str, file: IO[bytes]) -> None:
        self._unread, self._file, self._ends = _elements_in(parts, part, "si"), file, array("Q", [0])

    def text(self, number: int) -> str:
        ends = self._ends
        if number + 1 < len(ends):
            self._file.seek(ends[number])
            return self._file.read(ends[number + 1] - ends[number]).decode(errors="surrogatepass")
        self._file.seek(ends[-1])
        for _, item in self._unread:
            text = _rich_text(item)
            ends.append(ends[-1] + self._file.write(text.encode(errors="surrogatepass")))
            if number + 1 < len(ends):
                return text
        raise NotJudgedError("A cell of the workbook refers to a text that it does not have.")


def _rich_text(item: Element) -> str:
    """Without the phonetic guide that may follow it."""
    if len(item) == 1 and not len(item[0]):
        text = item[0].text or ""
    else:
        runs = (run for child in item if local_name(child.tag) != "rPh" for run in child.iter())
        text = "".join(run.text or "" for run in runs if local_name(run.tag) == "t")
    return _ESCAPED_CHARACTER.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


class _XlsxCells:
    def __init__(self, strings: _SharedStrings, date_styles: set[str], *, is_1904: bool) -> None:
        self._date_styles, self._date = date_styles, lru_cache(4096)(partial(_date_text, is_1904=is_1904))
        self._string = lru_cache(1024)(strings.text)

    def rows(self, placed: Iterator[Placed]) -> Iterator[Row]:
        number = 0
        for _, row in placed:
            before, written = number, row.get("r", "")
            number = int(written) if written.isdecimal() and len(written) < 9 else number + 1
            if number > before + 1:
                yield []
            try:
                yield self._values(row, row.tag.removesuffix("row"))
            except (ValueError, IndexError):
                raise NotJudgedError(
                    f"A cell in row {number:,} has a value or a place that is not understood."
                ) from None

    def _values(self, row: Element, prefix: str) -> Row:
        values, value_tag = Row(), f"{prefix}v"
        for at, cell in enumerate(row):
            kind, text = cell.get("t", "n"), cell.findtext(value_tag)
            if not text:
                if not len(cell):
                    continue
                inline, formula = cell.find(f"{prefix}is"), cell.findtext(f"{prefix}f")
                text = _rich_text(inline) if inline is not None else f"={formula}" if formula and kind == "n" else ""
            elif kind == "s":
                text = self._string(abs(int(text)))
            elif kind == "n":
                if cell.get("s", "0") in self._date_styles:
                    text = self._date(text)
                elif not text.isdecimal():
                    text = _respelled_number(text)
            elif kind == "b":
                text = "false" if text in ("0", "false") else "true"
            elif kind == "d":
                text = text.removesuffix("Z").removesuffix("T00:00:00")
            if text:
                column = _column_of(place.rstrip("0123456789")) if (place := cell.get("r")) else at
                if column == len(values):
                    values.append(text)
                else:
                    values += [""] * (column + 1 - len(values))
                    values[column] = text
        return values


@lru_cache(maxsize=1024)
def _column_of(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(letters)
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters.upper()[::-1])) - 1


def _respelled_number(text: str) -> str:
    try:
        return number_text(float(text))
    except ValueError:
        return text


def _date_text(serial: str, *, is_1904: bool) -> str:
    try:
        days = float(serial)
        # Excel counts a 29 February 1900, which there never was.
        start = "1904-01-01" if is_1904 else "1899-12-31" if days < 60 else "1899-12-30"
        moment = datetime.fromisoformat(start) + timedelta(milliseconds=round(days * 86_400_000))
    except (ValueError, OverflowError):
        return serial
    return moment.time().isoformat() if 0 <= days < 1 else moment_text(moment)


def ods_sheets(parts: Parts) -> Sheets:
    def sheet_of(placed: Placed) -> tuple[Element, ...]:
        """The root and the sheet, if the row is in one."""
        return (*placed[0][:1], *[one for one in placed[0] if local_name(one.tag) == "table"][:1])

    for path, placed in groupby(_elements_in(parts, "content.xml", "table-row"), sheet_of):
        if len(path) == 2:
            cells = _OdsCells(*path)
            yield cells.sheet_name, cells.rows(placed)


class _OdsCells:
    def __init__(self, root: Element, sheet: Element) -> None:
        declared = (key for key, value in root.items() if key.startswith("xmlns:") and ":xmlns:office:" in value)
        self._office = next(declared, "office").removeprefix("xmlns:")
        self._table = sheet.tag.removesuffix(":table")
        self.sheet_name = sheet.get(f"{self._table}:name", "")

    def rows(self, placed: Iterator[Placed]) -> Iterator[Row]:
        for _, row in placed:
            values, at = Row(), 0
            for cell in row:
                times = _repeats(cell.get(f"{self._table}:number-columns-repeated"), _MAX_COLUMNS)
                if (text := self._value(cell)) and at < _MAX_COLUMNS:
                    values += [""] * (at - len(values)) + [text] * times
                at += times
            yield from repeat(
                values, _repeats(row.get(f"{self._table}:number-rows-repeated"), _MAX_ROWS if values else 1)
            )

    def _value(self, cell: Element) -> str:
        office = self._office
        match cell.get(f"{office}:value-type"):
            case "float" | "percentage" | "currency" if number := cell.get(f"{office}:value"):
                return number if number.isdecimal() else _respelled_number(number)
            case "date" | "time" | "boolean" | "string" as kind if text := cell.get(f"{office}:{kind}-value"):
                return text.removesuffix("T00:00:00") if kind == "date" else text
        return "\n".join(_paragraph(one) for one in cell if local_name(one.tag) == "p")


def _paragraph(paragraph: Element) -> str:
    for inner in paragraph.iter():
        if (name := local_name(inner.tag)) == "s":
            inner.text = " " * _repeats(next(iter(inner.attrib.values()), None), 1000)
        elif name in ("tab", "line-break"):
            inner.text = "\t" if name == "tab" else "\n"
    return "".join(paragraph.itertext())


def _repeats(written: str | None, most: int) -> int:
    return min(int(written[:12]), most) if written and written.isdecimal() else 1
