"""The RDF documents inside a file: every stream of a compressed one, every RDF member of a zip."""

import bz2
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, Protocol

from disthealth.documents import Compression
from disthealth_core.content.chunks import CHUNK_BYTES, Chunks, peek
from disthealth_core.content.findings import InvalidError, NeedsWholeFileError, NotJudgedError
from disthealth_core.content.signatures import compression_of, unread_archive
from disthealth_core.formats import format_of_file
from disthealth_core.text import tidy

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Transport gzip around a zip of gzipped members is three.
MAX_LAYERS = 4
_SIGNATURE_BYTES = 6
_ZIP_END = b"PK\x05\x06"
_ZIP_END_BYTES = 22 + 65_535


class Document(NamedTuple):
    # The member's name, inside a zip.
    name: str | None
    syntax: str
    chunks: Chunks


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Gunzip:
    """zlib in the manner of the other three."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(31)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.needs_input, self.unused_data = self._zlib.eof, len(output) < max_length, self._zlib.unused_data
        return output


_DECOMPRESSORS: dict[Compression, Callable[[], _Decompressor]] = {
    "gzip": _Gunzip,
    "bzip2": bz2.BZ2Decompressor,
    "xz": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
    # The widest window that `zstd --long` makes; our memory cap decides whether it fits.
    "zstd": partial(zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31}),
}


class Unpacker:
    """`skipped` hears the size of what is unpacked and not parsed. With `spool`, a zip is copied aside first."""

    def __init__(self, skipped: Callable[[int], None], *, spool: bool = False) -> None:
        self._skipped, self._spool = skipped, spool

    def documents(self, chunks: Chunks, syntax: str, name: str | None = None, layers: int = 0) -> Iterator[Document]:
        """Read each document to its end before asking for the next."""
        start, chunks = peek(chunks, 512)
        if len(start) < _SIGNATURE_BYTES:
            # A cut here may have halved an archive's signature, so it is raised before any parser sees the bytes.
            chunks = iter(list(chunks))
        compression = compression_of(start)
        if unread := unread_archive(start):
            raise NotJudgedError(f"It is a {unread} archive, which is not opened.")
        if compression is None:
            yield Document(name, syntax, chunks)
        elif layers == MAX_LAYERS:
            raise NotJudgedError(f"It is packed in more than {MAX_LAYERS} layers.")
        elif compression != "zip":
            yield from self.documents(_decompressed(chunks, compression), syntax, name, layers + 1)
        elif not start.startswith(_ZIP_END):
            yield from self._members(chunks, layers + 1)

    def _members(self, chunks: Chunks, layers: int) -> Iterator[Document]:
        found = False
        for name, member in _spooled_zip(chunks) if self._spool else _streamed_zip(chunks):
            syntax = format_of_file(name.replace("?", "_")).media_type
            if syntax and "__MACOSX/" not in name and not name.rpartition("/")[2].startswith("._"):
                found = True
                yield from self.documents(member, syntax, tidy(name, 200), layers)
            for chunk in member:
                self._skipped(len(chunk))
        if not found:
            raise NotJudgedError("No member of the zip has an RDF extension, such as .ttl, .nt or .rdf.")


def _decompressed(chunks: Chunks, compression: Compression) -> Chunks:
    # The standard library's files take a damaged later stream for trailing rubbish, and say nothing.
    data = b""
    while data := _next_stream(data, chunks):
        decompressor = _DECOMPRESSORS[compression]()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or next(chunks, b"")):
                raise InvalidError(f"the {compression} archive is damaged: it ends too early")
            try:
                output, data = decompressor.decompress(data, CHUNK_BYTES), b""
            except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
                if "memory" in str(error).lower():
                    raise MemoryError from error
                raise InvalidError(f"the {compression} archive is damaged ({error})") from error
            if output:
                yield output
        data = decompressor.unused_data


def _next_stream(data: bytes, chunks: Chunks) -> bytes:
    """Skip the padding that tape formats and careless scripts leave after a stream."""
    while not (data := data.lstrip(b"\0\r\n ")):
        if not (data := next(chunks, b"")):
            break
    return data


def _streamed_zip(chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
    import stream_unzip as unzip  # its cryptography costs 12 MB, and few files are zips

    tail = b""

    def remembering() -> Chunks:
        nonlocal tail
        for chunk in chunks:
            tail = (tail + chunk)[-_ZIP_END_BYTES:]
            yield chunk

    def in_our_words(error: Exception) -> Exception:
        if isinstance(error, unzip.PasswordError):
            return NotJudgedError("The zip needs a password.")
        if isinstance(error, unzip.UnsupportedFeatureError):
            return NeedsWholeFileError("This zip can only be read whole.")
        how = "it ends too early" if isinstance(error, unzip.TruncatedDataError) else type(error).__name__
        return InvalidError(f"the zip archive is damaged ({how})")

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
    if not 0 <= tail.rfind(_ZIP_END) <= len(tail) - 22:
        raise InvalidError("the zip archive is damaged: its index is missing")


def _spooled_zip(chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
    def contents(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Chunks:
        try:
            with archive.open(member) as file:
                yield from iter(partial(file.read, CHUNK_BYTES), b"")
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise InvalidError(f"the zip archive is damaged ({error})") from error
        except RuntimeError as error:
            raise NotJudgedError(f"The zip cannot be opened: {error}.") from error

    with SpooledTemporaryFile(8 * 2**20) as copy:
        for chunk in chunks:
            copy.write(chunk)
        try:
            archive = zipfile.ZipFile(copy)
        except zipfile.BadZipFile as error:
            raise InvalidError(f"the zip archive is damaged ({error})") from error
        for member in archive.infolist():
            yield member.filename, contents(archive, member)
