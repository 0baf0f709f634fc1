"""PNG and JPEG: the picture is decoded, where it fits in memory."""

import re
from typing import IO

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import spooled
from disthealth_core.content.findings import InvalidError, NotJudgedError, reraise_ours
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.signatures import SLICE_BYTES, starting_with

# At four bytes each. Of a larger PNG only the checksums are checked.
_DECODED_PIXELS = 25_000_000
_PNG_END = b"IEND\xaeB`\x82"
_JPEG_END = b"\xff\xd9"
# In a JPEG's picture data, 0xFF is followed by a zero or by a marker, and never by these.
_NO_PICTURE_DATA = re.compile(rb"\xff[\x01-\xbf]")
# Frames that the library may lack: lossless, hierarchical, arithmetic, and those of 12 bits.
_RARE_JPEG = re.compile(rb"\xff[\xc3\xc5-\xc7\xc9-\xcb\xcd-\xcf\xf7]\0.[\x02-\x10]|\xff[\xc1\xc2]\0.\x0c", re.DOTALL)


def read(document: Document, reading: FileReading) -> None:
    with spooled(document.chunks) as file:
        try:
            _decode(file, "PNG" if document.syntax == formats.PNG else "JPEG", reading)
        except Exception as error:
            reraise_ours(error)
            file.seek(0)
            is_rare = document.syntax == formats.JPEG and _RARE_JPEG.search(file.read(SLICE_BYTES))
            # Pillow refuses metadata that unpacks to much with a ValueError, and reports a lack of memory in words.
            if is_rare or isinstance(error, ValueError) or "memory" in str(error):
                raise NotJudgedError(f"The library for images cannot read it ({error}).") from None
            cause = "its header is broken" if "cannot identify" in str(error) else str(error)
            raise InvalidError(f"the {name_of(document.syntax)} image is damaged ({cause})") from None
    reading.found()


def _decode(file: IO[bytes], kind: str, reading: FileReading) -> None:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # the limit is _DECODED_PIXELS, and the sandbox's on memory
    with Image.open(file, formats=[kind]) as image:
        image.verify()
    file.seek(0)
    with Image.open(file, formats=[kind]) as image:
        # A JPEG is decoded at an eighth of its size, which still reads every byte.
        image.draft(None, (1, 1))
        pixels, is_progressive = image.width * image.height, image.info.get("progressive")
        # A progressive JPEG is held whole at its full size, whatever size is asked for.
        if pixels * (64 if is_progressive else 1) <= _DECODED_PIXELS:
            reading.advance(pixels)
            image.load()


def _check_png_end(end: bytes) -> None:
    if _PNG_END not in end:
        raise InvalidError("the PNG image is cut short: it lacks its last chunk")


def _check_jpeg_end(end: bytes) -> None:
    # Cameras append videos and other things, so only an end in the middle of picture data is a cut.
    if _JPEG_END not in end and not _NO_PICTURE_DATA.search(end) and b"\xff\0" in end:
        raise InvalidError("the JPEG image is cut short: it lacks its end mark")


READERS = {
    formats.PNG: Reader(read=read, signature=starting_with(rb"\x89PNG\r\n\x1a\n"), check_end=_check_png_end),
    formats.JPEG: Reader(read=read, signature=starting_with(rb"\xff\xd8\xff"), check_end=_check_jpeg_end),
}
