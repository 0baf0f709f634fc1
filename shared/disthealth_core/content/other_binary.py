"""Formats that are known by their signature, and by their stated size or their end where they have one.

None of them has a deep parse, so none is downloaded.
"""

import re
import struct
from collections.abc import Callable
from contextlib import suppress

from disthealth_core import formats
from disthealth_core.content.findings import InvalidError
from disthealth_core.content.reader import Reader
from disthealth_core.content.signatures import starting_with

_HDF5 = b"\x89HDF\r\n\x1a\n"
# A block of the user's own may come first, of 512 bytes or a doubling of that.
_HDF5_PATTERN = rb"(?:.{512}|.{1024}|.{2048}|.{4096}|.{8192})?\x89HDF\r\n\x1a\n"
_HDF4_PATTERN = rb"\x0e\x03\x13\x01"
# Width, height, bits a sample, and the offsets and sizes of strips and then of tiles.
_TIFF_TAGS = (256, 257, 258, 273, 279, 324, 325)
_TIFF_INTEGERS = {3: "H", 4: "I", 16: "Q"}
_BOX = re.compile(
    rb"(?P<size>.{4})(?:ftyp|moov|moof|mdat|wide|free|skip|uuid|jP  |jp2[hci]|xml )(?P<long_size>.{0,8})", re.DOTALL
)
# What a program writes for a size that it does not know yet, because it is streaming.
_UNKNOWN_RIFF_SIZE = 0x7FFF_0000
COMPOUND_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_COMPOUND_HEADER_BYTES = 512
# Higher numbers are marks, such as the end of a chain, and name no sector.
_LAST_SECTOR = 0xFFFFFFFA


def compound_size(start: bytes) -> int:
    """Of the container of XLS, DOC and PPT: up to the last sector that its header or the tables in `start` name."""
    if not start.startswith(COMPOUND_SIGNATURE):
        return 0
    if len(start) < _COMPOUND_HEADER_BYTES or (shift := int.from_bytes(start[30:32], "little")) not in (9, 12):
        return _COMPOUND_HEADER_BYTES
    table_count, directory = struct.unpack_from("<II", start, 44)
    tables = struct.unpack_from("<109I", start, 76)[:table_count]
    last = max((sector for sector in (directory, *tables) if sector < _LAST_SECTOR), default=0)
    for number, table in enumerate(tables):
        entries = start[(table + 1) << shift : (table + 2) << shift]
        links = struct.unpack_from(f"<{len(entries) // 4}I", entries)
        for sector, link in enumerate(links, number << (shift - 2)):
            # Some writers fill the unused part of a table with rubbish, so a link must fit what is known to count.
            if last < link < _LAST_SECTOR and (sector <= last or link == sector + 1):
                last = link
    # Some writers do not pad the last sector.
    return ((last + 1) << shift) + 1


def _tiff_size(start: bytes) -> int:
    """Up to the first directory, which many writers put last; or to the last strip or tile that it names."""
    order = "<" if start.startswith(b"II") else ">"
    is_big = b"+" in start[2:4]
    offset, count, entry = (order + one for one in (("Q", "Q", "HHQ8s") if is_big else ("I", "H", "HHI4s")))
    size, fields = 8, dict[int, tuple[int, ...]]()
    with suppress(struct.error, OverflowError):  # the rest lies beyond the start
        (at,) = struct.unpack_from(offset, start, 8 if is_big else 4)
        size = at + struct.calcsize(count)
        entries_at, size = size, size + struct.unpack_from(count, start, at)[0] * struct.calcsize(entry)
        for tag, kind, length, value in struct.iter_unpack(entry, start[entries_at:size]):
            if tag in _TIFF_TAGS and kind in _TIFF_INTEGERS:
                layout = f"{order}{length}{_TIFF_INTEGERS[kind]}"
                place = (value, 0) if struct.calcsize(layout) <= len(value) else (start, *struct.unpack(offset, value))
                fields[tag] = struct.unpack_from(layout, *place)
    width, height, bits, strips, strip_sizes, tiles, tile_sizes = (fields.get(tag, ()) for tag in _TIFF_TAGS)
    if len(strip_sizes) == 1:
        # Old writers overstate the size of a lone strip, which readers mend from the size of the picture.
        strip_sizes = (min(strip_sizes[0], sum(width) * sum(height) * (sum(bits) or 1) // 8),)
    parts = zip(strips + tiles, strip_sizes + tile_sizes, strict=False)
    return max([size, *(first + length for first, length in parts if length)])


def _hdf5_size(start: bytes) -> int:
    """The superblock holds the address of the end of the file."""
    if not start.startswith(_HDF5) or len(start) < 64:
        return 0
    version = start[8]
    width, addresses = (start[13], 24 + 4 * version) if version < 2 else (start[9], 12)
    end = start[addresses + 2 * width : addresses + 3 * width]
    return int.from_bytes(end, "little") if end.strip(b"\xff") else 0


def _riff_size(start: bytes) -> int:
    size = int.from_bytes(start[4:8], "little")
    # Writers disagree on whether the first eight bytes count.
    return size if start.startswith(b"RIFF") and size < _UNKNOWN_RIFF_SIZE else 0


def _seven_zip_size(start: bytes) -> int:
    return 32 + int.from_bytes(start[12:20], "little") + int.from_bytes(start[20:28], "little")


def _las_size(start: bytes) -> int:
    if len(start) < 111:
        return 111
    points_at, point_format, point_size, points = struct.unpack_from("<I4xBHI", start, 96)
    is_compressed = point_format >= 64
    return int(points_at + (0 if is_compressed else point_size * points))


def _bmp_size(start: bytes) -> int:
    """Writers get the header's own size wrong, so it is worked out from the picture, if that is not compressed."""
    if len(start) < 34:
        return 0
    pixels_at, header_size, width, height, bits, compression = struct.unpack_from("<IIii2xHI", start, 10)
    return 0 if header_size < 40 or compression else int(pixels_at + width * bits // 8 * abs(height))


def _boxes_size(start: bytes) -> int:
    """MP4 and JPEG 2000 are a row of boxes that each state their size. Up to the end of the last that starts here."""
    end = 0
    while box := _BOX.match(start, end):
        size = int.from_bytes(box["size"])
        size = int.from_bytes(box["long_size"]) if size == 1 else size
        if size < 8:  # the box runs to the end of the file
            break
        end += size
    return end


def _check_arrow_end(end: bytes) -> None:
    if not end.rstrip(b"\0\r\n ").endswith(b"ARROW1"):
        raise InvalidError("the Arrow file is cut short: it lacks its end mark")


def _check_gif_end(end: bytes) -> None:
    # The zero ends the last picture. Viewers do without the semicolon, and ignore a short note after it.
    if not end.endswith(b"\0") and b"\0;" not in end[-1024:]:
        raise InvalidError("the GIF image is cut short: it lacks its end mark")


def _known_by(
    signature: bytes, stated_size: Callable[[bytes], int] | None = None, *, is_telling: bool = True
) -> Reader:
    """A signature that is not telling could start a file of another format too, so it suggests nothing."""
    return Reader(
        signature=starting_with(signature), hint=None if is_telling else lambda _: False, stated_size=stated_size
    )


_COMPOUND = _known_by(COMPOUND_SIGNATURE + rb"|\{\\rtf|\xdb\xa5", compound_size, is_telling=False)
_LAS = _known_by(rb"LASF.{20}\x01", _las_size)
_MOVIE = _known_by(rb".{4}(?:ftyp|moov|mdat|wide|free|skip)", _boxes_size, is_telling=False)
READERS = {
    formats.TIFF: _known_by(rb"II[*+]\0|MM\0[*+]", _tiff_size),
    formats.HDF: _known_by(_HDF5_PATTERN + b"|" + _HDF4_PATTERN, _hdf5_size),
    formats.NETCDF: _known_by(rb"CDF[\x01\x02\x05]|" + _HDF5_PATTERN + b"|" + _HDF4_PATTERN, _hdf5_size),
    formats.HDT: _known_by(rb"\$HDT"),
    formats.WAV: _known_by(rb"(?:RIFF|RIFX|RF64|BW64).{4}WAVE", _riff_size),
    formats.SEVEN_ZIP: _known_by(rb"7z\xbc\xaf\x27\x1c", _seven_zip_size),
    "application/vnd.rar": _known_by(rb"Rar!\x1a\x07"),
    "application/vnd.las": _LAS,
    "application/vnd.laszip": _LAS,
    "application/vnd.apache.arrow.file": Reader(signature=starting_with(rb"ARROW1\0\0"), check_end=_check_arrow_end),
    "application/x-msaccess": _known_by(rb"\0\x01\0\0Standard (?:Jet|ACE) DB"),
    "application/msword": _COMPOUND,
    "application/vnd.ms-powerpoint": _COMPOUND,
    "application/rtf": _known_by(rb"\{\\rtf"),
    "image/gif": Reader(signature=starting_with(rb"GIF8[79]a"), check_end=_check_gif_end),
    "image/webp": _known_by(rb"RIFF.{4}WEBP", _riff_size),
    "image/bmp": _known_by(rb"BM.{12}[\x0c-\x7c]\0\0\0", _bmp_size),
    "image/jp2": _known_by(rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", _boxes_size),
    "image/vnd.dwg": _known_by(rb"AC10\d\d\0"),
    "audio/mpeg": _known_by(rb"ID3|\0*\xff[\xe0-\xff]|RIFF", is_telling=False),
    "video/mp4": _MOVIE,
    "video/quicktime": _MOVIE,
}
