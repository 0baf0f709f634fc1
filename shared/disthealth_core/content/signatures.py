"""What the first bytes of a file give away."""

import re
import zlib

from disthealth.documents import Compression

# The shallow parse, and the digest in a fingerprint, cover this much after decompression.
SLICE_BYTES = 256 * 1024
BYTE_ORDER_MARK = b"\xef\xbb\xbf"

_SIGNATURES: dict[Compression, bytes] = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK(?:\x03\x04|\x05\x06)",
    "bzip2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_COMPRESSED = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()))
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


def raw_bytes_needed(start: bytes) -> int:
    return _RAW_BYTES[compression_of(start)]


def is_web_page(start: bytes) -> bool:
    return _WEB_PAGE.match(start[:4096]) is not None


def unread_archive(start: bytes) -> str | None:
    """Archives that we do not open. Parsing them as RDF would blame a file that may be fine."""
    if start[257:262] == b"ustar" and b"\0" in start[:257]:
        return "tar"
    return {b"7z\xbc\xaf": "7z", b"Rar!": "RAR", b"\x04\x22\x4d\x18": "LZ4"}.get(start[:4])
