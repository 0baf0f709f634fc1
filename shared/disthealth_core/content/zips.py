"""Zip archives: their members as they flow by, or from the index when that is the only way."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, zip_longest
from typing import IO

from disthealth_core.content.chunks import Chunks, Members, Tail, chunks_of, peek, spooled
from disthealth_core.content.findings import InvalidError, NeedsWholeFileError, NotJudgedError
from disthealth_core.content.signatures import END_BYTES

END_RECORD = b"PK\x05\x06"
_END_RECORD_BYTES = 22
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)
# The parts of an Office or OpenDocument file that say when and by whom it was saved, or that get random ids.
DOCUMENT_PROPERTIES = re.compile(
    r"/?(?:(?:docProps|Thumbnails|package/services/metadata)[/\\].*|(?:meta|settings|\[Content_Types\])\.xml|.*\.rels)"
)
_MEMBER_HEADER = re.compile(rb"PK\x03\x04.{5}\0.{4}(?P<checksum>.{4}).{8}(?P<name>.[\0-\x03])(?P<extra>..)", re.DOTALL)
_INDEX_ENTRY = b"PK\x01\x02"


def ends_in_index(end: bytes) -> bool:
    return 0 <= end.rfind(END_RECORD) <= len(end) - _END_RECORD_BYTES


def check_end(end: bytes) -> None:
    if not ends_in_index(end):
        raise _damaged("it ends too early, without its index")


def without_timestamps(start: bytes) -> bytes:
    """The names, checksums and packed bytes of the members in the start of a zip, apart from document properties.

    Nothing is unpacked. Bytes that only look like a header do so each time, and so do no harm.
    """
    headers, kept = list(_MEMBER_HEADER.finditer(start)), list[bytes]()
    for header, following in zip_longest(headers, headers[1:]):
        name_end = header.end() + int.from_bytes(header["name"], "little")
        name = start[header.end() : name_end]
        if not DOCUMENT_PROPERTIES.fullmatch(name.decode(errors="replace")):
            packed = start[name_end + int.from_bytes(header["extra"], "little") : following and following.start()]
            kept += name, header["checksum"], packed if following else packed.partition(_INDEX_ENTRY)[0]
    return b"".join(kept)


def streamed_members(chunks: Chunks) -> Members:
    import stream_unzip as unzip  # its cryptography costs 12 MB, and few files are zips

    start, chunks = peek(chunks, 8)
    if start[4:8] == b"PK\x03\x04":
        # The library knows no spanning mark.
        chunks = chain([next(chunks)[4:]], chunks)
    tail = Tail(chunks, END_BYTES)

    def in_our_words(error: Exception) -> Exception:
        if isinstance(error, unzip.MissingPasswordError):
            return NotJudgedError("The zip needs a password.")
        if isinstance(error, unzip.TruncatedDataError):
            return _damaged("it ends too early")
        if isinstance(error, unzip.CRC32IntegrityError):
            return _damaged("a checksum is wrong")
        if isinstance(error, unzip.UncompressError):
            return _damaged("it does not unpack")
        # Streaming stumbles over bytes between members and over wrong sizes, which readers of the index never see.
        return NeedsWholeFileError("This zip can only be read whole.")

    def contents(member: Chunks) -> Chunks:
        try:
            yield from filter(None, member)
        except unzip.UnzipError as error:
            raise in_our_words(error) from error

    try:
        for name, _, member in unzip.stream_unzip(tail):
            yield name.decode(errors="replace"), contents(member)
    except unzip.UnzipError as error:
        raise in_our_words(error) from error
    # Streaming needs no index, but the tools that people open a zip with do.
    check_end(tail.end)


def spooled_members(chunks: Chunks) -> Members:
    with spooled(chunks) as file:
        yield from ((name, opener()) for name, opener in openers(file))


def openers(file: IO[bytes]) -> Iterator[tuple[str, Callable[[], Chunks]]]:
    """Each member in the index, with a function that reads it from its start."""

    def contents(member: zipfile.ZipInfo) -> Chunks:
        if member.flag_bits & 1:
            raise NotJudgedError("The zip needs a password.")
        if member.header_offset < 0:
            raise _damaged("its index points outside the file")
        try:
            with archive.open(member) as opened:
                yield from chunks_of(opened)
        except _DAMAGE as error:
            raise _damaged(str(error) or "it ends too early") from error
        except RuntimeError as error:
            raise NotJudgedError(f"The zip cannot be opened: {error}.") from error

    try:
        archive = zipfile.ZipFile(file)
    except _DAMAGE as error:
        raise _damaged("its index is missing or broken") from error
    except NotImplementedError as error:
        raise NotJudgedError(f"The zip cannot be opened: {error}.") from error
    for member in archive.infolist():
        yield member.filename, partial(contents, member)


def _damaged(how: str) -> InvalidError:
    return InvalidError(f"the zip archive is damaged ({how})")
