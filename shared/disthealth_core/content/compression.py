"""Decompressing gzip, bzip2, xz and zstd, stream after stream."""

import bz2
import lzma
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Protocol

from disthealth.documents import Compression
from disthealth_core.content.chunks import CHUNK_BYTES, Chunks
from disthealth_core.content.findings import InvalidError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Gunzip:
    """Gives zlib the interface of the bz2, lzma and zstd decompressors."""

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


def decompressed(chunks: Chunks, compression: Compression) -> Chunks:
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
