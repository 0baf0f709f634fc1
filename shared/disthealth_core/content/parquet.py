"""Parquet: every row group is decoded."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from disthealth.documents import ColumnType
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import peek, spooled
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError, reraise_ours
from disthealth_core.content.reader import FileReading, Reader
from disthealth_core.content.signatures import starting_with

if TYPE_CHECKING:
    from arro3.core import DataType

_PLAIN, _ENCRYPTED = b"PAR1", b"PARE"
# The library has one type of error, so only its words tell what it lacks from what is damaged.
_GAP = re.compile(
    r"(?i)NYI|not (?:yet )?(?:implemented|supported)|unsupported|disabled|encrypt|arrow|overflow|logical|UTF-?8"
    r"|Unexpected (?:Encoding|CompressionCodec|PageType) \d\d?\b"
)
# It panics on whatever is wrong in the footer. These say that the footer cannot be decoded at all.
_BROKEN_FOOTER = re.compile(
    r'(?:EOF\("|"(?=Unexpected (?:struct field|list/set)|Required field|Invalid Parquet))([^"]*)'
)


def read(document: Document, reading: FileReading) -> None:
    start, chunks = peek(document.chunks, len(_ENCRYPTED))
    if start.startswith(_ENCRYPTED):
        raise NotJudgedError("The Parquet file is encrypted.")
    rows = 0
    with spooled(chunks) as file:
        from arro3.io import read_parquet

        try:
            batches = read_parquet(file)
            schema = batches.schema
            reading.tables = {"": list(zip(schema.names, map(_column_type, schema.types), strict=True))}
            for batch in batches:
                rows += batch.num_rows
                reading.advance(batch.nbytes)
        except BaseException as error:
            reraise_ours(error)
            if footer := _BROKEN_FOOTER.search(str(error)):
                raise InvalidError(f"the footer of the Parquet file is damaged ({footer[1]})") from None
            cause = str(error).replace("Parquet argument error: ", "").rpartition("Parquet error: ")[2][:200]
            if _GAP.search(cause) or not isinstance(error, Exception):
                raise NotJudgedError(f"The library for Parquet cannot read it ({cause}).") from None
            raise InvalidError(f"the Parquet file is damaged ({cause})") from None
    if not rows:
        raise EmptyError("no rows")
    reading.found(rows)


def _column_type(arrow_type: "DataType") -> ColumnType:
    from arro3.core import DataType

    if DataType.is_dictionary(arrow_type) and (values := arrow_type.value_type):
        return _column_type(values)
    tests: dict[ColumnType, Callable[[DataType], bool]] = {
        "integer": DataType.is_integer,
        "number": DataType.is_numeric,
        "boolean": DataType.is_boolean,
        "date": DataType.is_date,
        "datetime": DataType.is_timestamp,
    }
    return next((name for name, test in tests.items() if test(arrow_type)), "string")


def check_end(end: bytes) -> None:
    if len(end) < 12 or not end.endswith((_PLAIN, _ENCRYPTED)):
        raise InvalidError("the Parquet file is cut short: it lacks its footer")


READERS = {
    formats.PARQUET: Reader(
        read=read, signature=starting_with(rb"PAR[1E].{0,7}[^ -~]"), check_end=check_end, has_columns=True
    )
}
