"""What the first bytes of a file give away."""

import codecs
import re
import zlib
from collections.abc import Callable

from disthealth.documents import Compression

# The shallow parse, and the digest in a fingerprint, cover this much after decompression.
SLICE_BYTES = 256 * 1024
# Signatures are looked for in this much of a file.
START_BYTES = 16 * 1024
# A zip's last record may be followed by a comment of 64 KiB. The other formats need less.
END_BYTES = 22 + 65_535
BYTE_ORDER_MARK = codecs.BOM_UTF8
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

# A program that meant to split a zip over several files starts it with one of these marks (APPNOTE.TXT, 8.5.3 and 4).
ZIP_MEMBER = rb"(?:PK\x07\x08|PK00)?PK\x03\x04"

_SIGNATURES: dict[Compression, bytes] = {
    "gzip": rb"\x1f\x8b",
    "zip": ZIP_MEMBER + rb"|PK\x05\x06",
    "bzip2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_COMPRESSED = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()))
_UNOPENED = re.compile(
    rb"(?P<_7z>7z\xbc\xaf)|(?P<RAR>Rar!\x1a)|(?P<LZ4>\x04\x22\x4d\x18)|(?P<LZMA>\x5d\0\0)|(?P<lzip>LZIP\x01)"
    rb"|(?P<compress>\x1f\x9d)|(?P<LZO>\x89LZO)|(?P<Snappy>\xff\x06\0\0sNaPpY)|(?P<zlib>\x78[\x01\x9c\xda])"
)
# Tabs, line ends, form feeds, escapes and the separators of ASCII are at home in text.
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 26)])
_WEB_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?(?:<!--(?:[^-]|-(?!->))*+-->\s*)*+<(?:!doctype\s+html|html|head|body)[\s>]",
    re.IGNORECASE,
)
# Raw bytes that hold a slice at worst. bzip2 gives nothing before a whole block, and a zip may start with other files.
_RAW_BYTES: dict[Compression | None, int] = {
    None: SLICE_BYTES + 1,
    "gzip": SLICE_BYTES + 16 * 1024,
    "xz": 2 * SLICE_BYTES,
    "zstd": 2 * SLICE_BYTES,
    "bzip2": 5 * SLICE_BYTES,
    "zip": 8 * SLICE_BYTES,
}


def compression_of(start: bytes) -> Compression | None:
    found = _COMPRESSED.match(start)
    return next(name for name in _SIGNATURES if name == found.lastgroup) if found else None


def without_gzip(start: bytes, limit: int) -> bytes:
    """The start of a body with its transport encoding taken off."""
    if compression_of(start) != "gzip":
        return start
    try:
        return zlib.decompressobj(31).decompress(start, limit)
    except zlib.error:
        return b""


def raw_bytes_needed(start: bytes, *, is_rdf: bool) -> int:
    """Only RDF must be found inside a zip. For other formats the zip's own start and end are enough."""
    compression = compression_of(start)
    return _RAW_BYTES["gzip" if compression == "zip" and not is_rdf else compression]


def is_web_page(start: bytes) -> bool:
    return _WEB_PAGE.match(start[:4096]) is not None


def is_binary(start: bytes) -> bool:
    """Text in any encoding has few control characters, and compressed or random bytes have one in thirteen."""
    if start.startswith(WIDE_MARKS):
        return False
    start = start[:4096]
    return len(start) - len(start.translate(None, _CONTROL_BYTES)) > 1 + len(start) // 50


def unopened_packing(start: bytes) -> str | None:
    """An archive or a compression that we do not open. Reading it as it is would blame a file that may be fine."""
    found = _UNOPENED.match(start)
    return found.lastgroup.lstrip("_") if found and found.lastgroup else None


def starting_with(pattern: bytes) -> Callable[[bytes], object]:
    """A test of a file's start, from a regular expression in which a dot is any byte."""
    return re.compile(pattern, re.DOTALL).match


def text_start(start: bytes) -> bytes:
    """The start of a text in UTF-8, without a byte order mark or leading blanks."""
    if start.startswith(WIDE_MARKS):
        start = start.decode(encoding_by_mark(start), errors="ignore").encode()
    return start.removeprefix(BYTE_ORDER_MARK).lstrip()


def encoding_by_mark(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith(WIDE_MARKS) else "utf-8-sig"
