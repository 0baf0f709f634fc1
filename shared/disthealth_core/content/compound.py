"""Microsoft's compound file, which holds XLS, DOC and PPT: enough of it to tell that one is cut short."""

import struct

SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_HEADER_BYTES = 512
# Higher numbers are marks, such as the end of a chain, and name no sector.
_LAST_SECTOR = 0xFFFFFFFA


def stated_size(start: bytes) -> int:
    """Up to the last sector that the header names, or that the allocation tables within `start` do."""
    if not start.startswith(SIGNATURE):
        return 0
    if len(start) < _HEADER_BYTES or (shift := int.from_bytes(start[30:32], "little")) not in (9, 12):
        return _HEADER_BYTES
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


def has_stream(data: bytes, name: str) -> bool:
    return f"{name}\0".encode("utf-16-le") in data
