"""Workbooks. XLSX and ODS are streamed. A library reads XLS and XLSB, and its failure alone is no error."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from io import BytesIO
from itertools import takewhile
from typing import IO, Any

from disthealth_core import formats
from disthealth_core.content import zips
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, drain, peek, spooled
from disthealth_core.content.digests import Hash
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError, reraise_ours
from disthealth_core.content.other_binary import COMPOUND_SIGNATURE, compound_size
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.sheets import (
    Parts,
    Sheets,
    moment_text,
    naming_the_part,
    number_text,
    ods_sheets,
    xlsx_sheets,
)
from disthealth_core.content.signatures import SLICE_BYTES, ZIP_MEMBER, starting_with
from disthealth_core.content.table import Table
from disthealth_core.content.table_layout import Row
from disthealth_core.content.xml_stream import XmlParser

_MACROS = "application/vnd.ms-excel.sheet.macroenabled.12"
_BINARY = "application/vnd.ms-excel.sheet.binary.macroenabled.12"
# The name of a zip's first member stands 30 bytes from its start.
_FIRST_MEMBER = ZIP_MEMBER + rb".{26}"
_OFFICE_PART = rb"/?(?:\[Content_Types\]\.xml|\[trash\]|(?:_rels|docProps|docMetadata|customXml|customUI|xl)[/\\])"
_OPEN_DOCUMENT_PART = (
    rb"mimetype|(?:content|meta|settings|styles)\.xml|manifest\.rdf|(?:META-INF|Configurations2|Thumbnails|Pictures)/"
)
_is_package = starting_with(_FIRST_MEMBER + b"(?:%b|%b)" % (_OFFICE_PART, _OPEN_DOCUMENT_PART))
_is_office_package = starting_with(_FIRST_MEMBER + _OFFICE_PART)
_is_open_spreadsheet = starting_with(_FIRST_MEMBER + rb"mimetype.{0,40}application/vnd.oasis.opendocument.spreadsheet")
# Excel opens these as XLS too: the files of its versions 2 to 4, and the XML of its version 2003.
_is_unread_xls = starting_with(rb"\x09[\0\x02\x04\x08].\0|.{0,1000}urn:schemas-microsoft-com:office:spreadsheet")
_CELLS_PART = re.compile(r"(?:xl/(?:sharedstrings|worksheets/[^/]+)|content)\.xml")
# A probe takes the cells of this many records, and only checks that the rest is sound XML.
_PROBED_RECORDS = 10
_NOTES_SHEET = re.compile(r"(?i)read.?me|notes?|info|about|meta|licen[cs]e|toelichting|leesmij|lisez|hinweise")
_METERED_CHARS = 64 * 1024
_SPELLINGS: dict[type, Callable[[Any], str]] = {
    float: number_text,
    datetime: moment_text,
    bool: lambda value: str(value).lower(),
}


def read_package(document: Document, reading: FileReading) -> None:
    with spooled(document.chunks) as file:
        parts, is_spreadsheet = {}, True
        for name, opener in zips.openers(file):
            parts[name.lower().replace("\\", "/").lstrip("/")] = partial(_in_progress, opener, reading)
            for chunk in opener():
                reading.advance(len(chunk))
                is_spreadsheet &= name != "mimetype" or b"spreadsheet" in chunk
                if name == "META-INF/manifest.xml" and b"encryption-data" in chunk:
                    raise NotJudgedError("The workbook needs a password.")
        is_office = any(name.startswith("xl/") for name in parts)
        if not is_office and not ("content.xml" in parts and is_spreadsheet):
            raise InvalidError(f"the file is a zip that holds no workbook, so it is not {name_of(document.syntax)}")
        if is_office == (document.syntax == formats.ODS):
            found, wanted = "XLSX" if is_office else "ODS", name_of(document.syntax)
            reading.warn("other-format", f"It is {found}, and not {wanted}. Correct the declared format.", document)
        if "xl/workbook.bin" in parts:
            _read_sheets(_sheets_by_library(file, reading), reading)
        elif not _read_sheets(
            xlsx_sheets(parts, with_dates=reading.describes) if is_office else ods_sheets(parts), reading
        ):
            _require_well_formed(parts)


def _in_progress(opener: Callable[[], Chunks], reading: FileReading) -> Chunks:
    for chunk in opener():
        reading.advance(0)
        yield chunk


def read_compound(document: Document, reading: FileReading) -> None:
    start, chunks = peek(document.chunks, SLICE_BYTES)
    if not start.startswith(COMPOUND_SIGNATURE):
        raise NotJudgedError("It is in a format of Excel 4 or earlier, or in Excel's XML of 2003, which is not opened.")
    _require_no_password(start)
    data = b"".join(chunks)
    if len(data) < compound_size(data):
        raise InvalidError("the file is cut short: it lacks sectors that its allocation table names")
    _require_no_password(data)
    try:
        _read_sheets(_sheets_by_library(BytesIO(data), reading), reading)
    except NotJudgedError:
        if any(_has_stream(data, name) for name in ("WordDocument", "PowerPoint Document")):
            raise InvalidError("the file is a Word or PowerPoint document, and not a workbook") from None
        raise


def _has_stream(data: bytes, name: str) -> bool:
    return f"{name}\0".encode("utf-16-le") in data


def _require_no_password(data: bytes) -> None:
    if _has_stream(data, "EncryptedPackage"):
        raise NotJudgedError("The workbook needs a password.")


def _read_sheets(sheets: Sheets, reading: FileReading) -> bool:
    """False when it stopped early, because the verdict was all that was wanted."""
    tables, digest = dict[str, Table](), Hash()
    for name, unhashed in sheets:
        table = tables[name] = Table(with_types=reading.describes, is_grid=True)
        rows = _hashed(unhashed, digest, reading)
        table.read(rows if reading.describes else takewhile(partial(_is_too_short_to_tell, table), rows))
        if not reading.describes and table.records >= _PROBED_RECORDS:
            reading.found()
            return False
    if wide := [table for table in tables.values() if len(table.filled_columns) > 1]:
        is_beside_data = any(table.has_data for table in wide)
        tables = {name: table for name, table in tables.items() if not _holds_notes(name, table, is_beside_data)}
    reading.tables, reading.digest = {name: table.columns() for name, table in tables.items()}, digest.digest()
    if not any(table.has_data for table in tables.values()):
        raise EmptyError("only a header, and no rows" if any(reading.tables.values()) else "no value in any cell")
    reading.found(sum(table.records for table in tables.values()))
    return True


def _is_too_short_to_tell(table: Table, _: Row) -> bool:
    return table.records < _PROBED_RECORDS


def _holds_notes(name: str, table: Table, is_beside_data: bool) -> bool:
    """A sheet with some lines of text about the table on another."""
    lines = [cell for row in (table.header or [], table.last_record) for cell in row if cell]
    is_prose = _NOTES_SHEET.search(name) or (is_beside_data and all(len(line.split()) > 2 for line in lines))
    return len(table.filled_columns) <= 1 and table.records < 100 and bool(is_prose)


def _hashed(rows: Iterator[Row], digest: Hash, reading: FileReading) -> Iterator[Row]:
    """Programs differ in which empty rows and sheets they save, and a sheet's name may hold a date: neither counts."""
    heading, unmetered = "\x1d", 0
    for row in rows:
        if row:
            text = f"{heading}\x1e" + "\x1f".join(row)
            digest.update(text.encode(errors="surrogatepass"))
            # A few bytes of a workbook can repeat a text, a cell or a row without end.
            heading, unmetered = "", unmetered + len(row) + len(text) // 16
            if unmetered > _METERED_CHARS:
                reading.advance(unmetered)
                unmetered = 0
        yield row


def _sheets_by_library(file: IO[bytes], reading: FileReading) -> Sheets:
    """It holds a sheet as one block, from its first to its last cell."""
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum

    file.seek(0)
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        for sheet in workbook.sheets_metadata:
            reading.advance(0)
            if sheet.typ == SheetTypeEnum.WorkSheet and (cells := workbook.get_sheet_by_name(sheet.name)).height:
                yield sheet.name, map(_as_text, cells.iter_rows())
                del cells
    except PasswordError:
        raise NotJudgedError("The workbook needs a password.") from None
    except GeneratorExit:
        raise
    except BaseException as error:
        reraise_ours(error)
        raise NotJudgedError(f"The library for workbooks cannot read it ({error}).") from None


def _as_text(values: Sequence[object]) -> Row:
    row = [_SPELLINGS.get(type(value), str)(value) for value in values] if any(one != "" for one in values) else []
    while row and not row[-1]:
        row.pop()
    return row


def _require_well_formed(parts: Parts) -> None:
    for name in filter(_CELLS_PART.fullmatch, parts):
        with naming_the_part(name):
            drain(XmlParser().parsed(parts[name]()))


def _check_end(end: bytes) -> None:
    if not zips.ends_in_index(end):
        raise InvalidError("the workbook is cut short: it lacks the list of its parts, which comes last")


def _reader(*, hint: Callable[[bytes], object]) -> Reader:
    return Reader(
        read=read_package, signature=_is_package, hint=hint, check_end=_check_end, also=_ALL, has_columns=True
    )


_ALL = frozenset({formats.WORKBOOK, formats.EXCEL, formats.ODS, _MACROS, _BINARY})
_OFFICE = _reader(hint=lambda start: _is_office_package(start) and b"word/" not in start and b"ppt/" not in start)
READERS = {
    formats.WORKBOOK: _OFFICE,
    _MACROS: _OFFICE,
    _BINARY: _OFFICE,
    formats.ODS: _reader(hint=_is_open_spreadsheet),
    formats.EXCEL: Reader(
        read=read_compound,
        signature=lambda start: start.startswith(COMPOUND_SIGNATURE) or _is_unread_xls(start),
        hint=lambda start: start.startswith(COMPOUND_SIGNATURE) and not _has_stream(start, "WordDocument"),
        stated_size=compound_size,
        also=_ALL,
        has_columns=True,
    ),
}
