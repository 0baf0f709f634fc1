"""Zip archives: their members as they flow by, or from the index when that is the only way."""

import lzma
import zipfile
import zlib
from typing import IO

from disthealth_core.content.chunks import Chunks, Members, chunks_of, spooled
from disthealth_core.content.findings import InvalidError, NeedsWholeFileError, NotJudgedError
from disthealth_core.content.signatures import END_BYTES

END_RECORD = b"PK\x05\x06"
_END_RECORD_BYTES = 22
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)


def ends_in_index(end: bytes) -> bool:
    return 0 <= end.rfind(END_RECORD) <= len(end) - _END_RECORD_BYTES


def check_end(end: bytes) -> None:
    if not ends_in_index(end):
        raise _damaged("it ends too early, without its index")


def streamed_members(chunks: Chunks) -> Members:
    import stream_unzip as unzip  # its cryptography costs 12 MB, and few files are zips

    end = b""

    def remembering() -> Chunks:
        nonlocal end
        for chunk in chunks:
            end = (end + chunk)[-END_BYTES:]
            yield chunk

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
        for name, _, member in unzip.stream_unzip(remembering()):
            yield name.decode(errors="replace"), contents(member)
    except unzip.UnzipError as error:
        raise in_our_words(error) from error
    # Streaming needs no index, but the tools that people open a zip with do.
    check_end(end)


def spooled_members(chunks: Chunks) -> Members:
    with spooled(chunks) as file:
        yield from indexed_members(file)


def indexed_members(file: IO[bytes]) -> Members:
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
        yield member.filename, contents(member)


def _damaged(how: str) -> InvalidError:
    return InvalidError(f"the zip archive is damaged ({how})")
