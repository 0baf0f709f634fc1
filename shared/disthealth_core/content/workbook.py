"""XLSX, XLS and ODS. The library fails on some sound files, so only damage that we can show is an error."""

import re
from collections.abc import Callable
from io import BytesIO
from typing import IO
from xml.parsers import expat

from disthealth_core import formats
from disthealth_core.content import compound, zips
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import peek, spooled
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError, reraise_ours
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.signatures import SLICE_BYTES, starting_with

_MACROS = "application/vnd.ms-excel.sheet.macroenabled.12"
_BINARY = "application/vnd.ms-excel.sheet.binary.macroenabled.12"
# The name of a zip's first member stands 30 bytes from its start.
_FIRST_MEMBER = rb"PK\x03\x04.{26}"
_OFFICE_PART = rb"/?(?:\[Content_Types\]\.xml|\[trash\]|(?:_rels|docProps|docMetadata|customXml|customUI|xl)[/\\])"
_OPEN_DOCUMENT_PART = (
    rb"mimetype|(?:content|meta|settings|styles)\.xml|manifest\.rdf|(?:META-INF|Configurations2|Thumbnails|Pictures)/"
)
_is_package = starting_with(_FIRST_MEMBER + b"(?:%b|%b)" % (_OFFICE_PART, _OPEN_DOCUMENT_PART))
_is_office_package = starting_with(_FIRST_MEMBER + _OFFICE_PART)
_is_open_spreadsheet = starting_with(_FIRST_MEMBER + rb"mimetype.{0,40}application/vnd.oasis.opendocument.spreadsheet")
# Excel opens these as XLS too: the files of its versions 2 to 4, and the XML of its version 2003.
_is_unread_xls = starting_with(rb"\x09[\0\x02\x04\x08].\0|.{0,1000}urn:schemas-microsoft-com:office:spreadsheet")
_SHEET_PART = re.compile(r"(?i)/?(?:xl[/\\](?:workbook|sharedStrings|worksheets[/\\][^/\\]+)|content)\.xml")


def read_package(document: Document, reading: FileReading) -> None:
    with spooled(document.chunks) as file:
        names, is_spreadsheet = [], True
        for name, chunks in zips.indexed_members(file):
            names.append(name.lower().replace("\\", "/").lstrip("/"))
            for chunk in chunks:
                reading.advance(len(chunk))
                is_spreadsheet &= name != "mimetype" or b"spreadsheet" in chunk
                if name == "META-INF/manifest.xml" and b"encryption-data" in chunk:
                    raise NotJudgedError("The workbook needs a password.")
        is_office = any(name.startswith("xl/") for name in names)
        if not is_office and not ("content.xml" in names and is_spreadsheet):
            raise InvalidError(f"the file is a zip that holds no workbook, so it is not {name_of(document.syntax)}")
        if is_office == (document.syntax == formats.ODS):
            found, wanted = "XLSX" if is_office else "ODS", name_of(document.syntax)
            reading.warn("other-format", f"It is {found}, and not {wanted}. Correct the declared format.", document)
        try:
            _read_sheets(file, reading)
        except NotJudgedError:
            _require_well_formed(file, reading)
            raise


def read_compound(document: Document, reading: FileReading) -> None:
    start, chunks = peek(document.chunks, SLICE_BYTES)
    if not start.startswith(compound.SIGNATURE):
        raise NotJudgedError("It is in a format of Excel 4 or earlier, or in Excel's XML of 2003, which is not opened.")
    _require_no_password(start)
    data = b"".join(chunks)
    if len(data) < compound.stated_size(data):
        raise InvalidError("the file is cut short: it lacks sectors that its allocation table names")
    _require_no_password(data)
    try:
        _read_sheets(BytesIO(data), reading)
    except NotJudgedError:
        if any(compound.has_stream(data, name) for name in ("WordDocument", "PowerPoint Document")):
            raise InvalidError("the file is a Word or PowerPoint document, and not a workbook") from None
        raise


def _require_no_password(data: bytes) -> None:
    if compound.has_stream(data, "EncryptedPackage"):
        raise NotJudgedError("The workbook needs a password.")


def _read_sheets(file: IO[bytes], reading: FileReading) -> None:
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum

    filled: list[int] = []
    file.seek(0)
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        for sheet in workbook.sheets_metadata:
            reading.advance(0)
            if sheet.typ == SheetTypeEnum.WorkSheet and (cells := workbook.get_sheet_by_name(sheet.name)).height:
                filled.append(_table_height([len(row) - row.count("") for row in cells.iter_rows()]))
                del cells
    except PasswordError:
        raise NotJudgedError("The workbook needs a password.") from None
    except BaseException as error:
        reraise_ours(error)
        raise NotJudgedError(f"The library for workbooks cannot read it ({error}).") from None
    if not any(filled):
        raise EmptyError("no value in any cell")
    reading.found(sum(rows - 1 for rows in filled if rows))


def _table_height(values_by_row: list[int]) -> int:
    """The rows that have a value, from the header down. A row above it with a single value is a title."""
    header = next((number for number, values in enumerate(values_by_row) if values > 1), 0)
    return sum(map(bool, values_by_row[header:]))


def _require_well_formed(file: IO[bytes], reading: FileReading) -> None:
    for name, chunks in zips.indexed_members(file):
        if _SHEET_PART.fullmatch(name):
            parser = expat.ParserCreate()
            try:
                for chunk in chunks:
                    reading.advance(0)
                    parser.Parse(chunk, False)
                parser.Parse(b"", True)
            except expat.ExpatError as error:
                raise InvalidError(f"the workbook is damaged: its part {name} is broken XML ({error})") from None


def _check_end(end: bytes) -> None:
    if not zips.ends_in_index(end):
        raise InvalidError("the workbook is cut short: it lacks the list of its parts, which comes last")


def _reader(*, hint: Callable[[bytes], object]) -> Reader:
    return Reader(read=read_package, signature=_is_package, hint=hint, check_end=_check_end, also=_ALL)


_ALL = frozenset({formats.WORKBOOK, formats.EXCEL, formats.ODS, _MACROS, _BINARY})
_OFFICE = _reader(hint=lambda start: _is_office_package(start) and b"word/" not in start and b"ppt/" not in start)
READERS = {
    formats.WORKBOOK: _OFFICE,
    _MACROS: _OFFICE,
    _BINARY: _OFFICE,
    formats.ODS: _reader(hint=_is_open_spreadsheet),
    formats.EXCEL: Reader(
        read=read_compound,
        signature=lambda start: start.startswith(compound.SIGNATURE) or _is_unread_xls(start),
        hint=lambda start: start.startswith(compound.SIGNATURE) and not compound.has_stream(start, "WordDocument"),
        stated_size=compound.stated_size,
        also=_ALL,
    ),
}
