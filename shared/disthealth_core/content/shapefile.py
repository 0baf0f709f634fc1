"""Shapefiles: the shapes (.shp), with their index (.shx) and attributes (.dbf) when they come in an archive."""

import struct

from disthealth.documents import ColumnType
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, drain, peek
from disthealth_core.content.columns import Columns
from disthealth_core.content.findings import EmptyError, InvalidError
from disthealth_core.content.reader import FileReading, Reader
from disthealth_core.content.signatures import starting_with

_HEADER_BYTES = 100
_RECORD_HEADER = struct.Struct(">4xI")
_LONGEST_ATTRIBUTES_HEADER = 2**16
# A field's name, its type, and its number of decimals.
_FIELD = struct.Struct("<11sc5xB14x")
_FIELD_TYPES: dict[bytes, ColumnType] = {
    b"I": "integer",
    **dict.fromkeys((b"N", b"F", b"O", b"Y"), "number"),
    b"L": "boolean",
    b"D": "date",
    **dict.fromkeys((b"T", b"@"), "datetime"),
}
_is_shapes = starting_with(rb"\0\0\x27\x0a")
# A version and a date, followed by a count and two sizes. The date matters only where the version could be text.
_is_attributes = starting_with(
    rb"(?:[\x02-\x07\x83\x8b\x8c\x8e\xcb\xe5\xf5]...|[\x30-\x32\x43].[\0-\x0c][\0-\x1f]).{8}"
)


def read(document: Document, reading: FileReading) -> None:
    if (document.name or "").lower().endswith((".shx", ".dbf")):
        start, chunks = peek(document.chunks, _LONGEST_ATTRIBUTES_HEADER)
        reading.tables = {"": _columns(start)} if _is_attributes(start) else {}
        # Their stated sizes are all that is checked.
        drain(chunks)
        return
    start, chunks = peek(document.chunks, _HEADER_BYTES)
    if not _is_shapes(start):
        raise InvalidError("the file does not start as the shapes of a shapefile do")
    if (shapes := _count_shapes(chunks, stated_size(start))) == 0:
        raise EmptyError("no shapes")
    reading.found(shapes)


def _columns(start: bytes) -> Columns:
    """The fields are described after the header's first 32 bytes, up to a carriage return."""
    columns, end = Columns(), min(int.from_bytes(start[8:10], "little"), len(start))
    for at in range(_FIELD.size, end - _FIELD.size + 1, _FIELD.size):
        name, kind, decimals = _FIELD.unpack_from(start, at)
        if name.startswith(b"\r"):
            break
        column_type = "integer" if kind == b"N" and not decimals else _FIELD_TYPES.get(kind, "string")
        columns.append((name.partition(b"\0")[0].decode(errors="replace"), column_type))
    return columns


def _without_date(start: bytes) -> bytes:
    return start[:1] + start[4:] if _is_attributes(start) else start


def _count_shapes(chunks: Chunks, size: int) -> int | None:
    """Each record says how long it is."""
    shapes, at, held, held_from = 0, _HEADER_BYTES, b"", 0
    for chunk in chunks:
        held += chunk
        while at < size and at + _RECORD_HEADER.size <= held_from + len(held):
            at += _RECORD_HEADER.size + 2 * _RECORD_HEADER.unpack_from(held, at - held_from)[0]
            shapes += 1
        held_from, held = held_from + len(held[: -_RECORD_HEADER.size]), held[-_RECORD_HEADER.size :]
    # Editors may leave gaps between records, which only the index skips. Then the count is unknown.
    return shapes if at == size else None


def stated_size(start: bytes) -> int:
    if _is_shapes(start):
        return max(2 * int.from_bytes(start[24:28]), _HEADER_BYTES)
    records, header_size, record_size = struct.unpack_from("<IHH", start, 4)
    return int(header_size + records * record_size)


READERS = {
    formats.SHAPEFILE: Reader(
        read=read,
        signature=lambda start: _is_shapes(start) or _is_attributes(start),
        hint=_is_shapes,
        stated_size=stated_size,
        companions=(".shx", ".dbf"),
        without_timestamp=_without_date,
        has_columns=True,
    ),
    # Its signature is too weak to go by when nothing is declared.
    "application/vnd.dbf": Reader(
        signature=_is_attributes, hint=lambda _: False, stated_size=stated_size, without_timestamp=_without_date
    ),
}
