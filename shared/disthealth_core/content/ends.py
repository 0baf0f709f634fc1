"""Whether a file is cut short, from its start, its size and its last bytes alone."""

from disthealth_core.content import tars
from disthealth_core.content.chunks import Chunks, Tail
from disthealth_core.content.findings import InvalidError
from disthealth_core.content.reader import Reader
from disthealth_core.content.registry import TAR, ZIP, reader_for
from disthealth_core.content.signatures import END_BYTES, START_BYTES, compression_of


def outermost_reader(raw: bytes, syntax: str | None) -> Reader | None:
    """The format whose end is the end of the download, if it has an end or a stated size to check."""
    if tars.is_tar(raw):
        return TAR
    reader = reader_for(syntax)
    if reader and reader.signature and reader.signature(raw[:START_BYTES]):
        return reader if reader.check_end or reader.stated_size else None
    return ZIP if compression_of(raw) == "zip" else None


def check_ends(reader: Reader, start: bytes, size: int | None, end: bytes | None) -> None:
    """Raises InvalidError. What is None is unknown, and is not checked."""
    if reader.stated_size and size is not None and size < (stated := reader.stated_size(start)):
        raise InvalidError(f"the file is cut short: its header promises {stated:,} bytes, and it has {size:,}")
    if reader.check_end and end is not None:
        reader.check_end(end)


def checked_at_end(chunks: Chunks, reader: Reader, start: bytes) -> Chunks:
    yield from (tail := Tail(chunks, END_BYTES))
    check_ends(reader, start, tail.length, tail.end)
