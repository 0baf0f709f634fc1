"""PDF: its cross-reference table and its pages are opened."""

import logging
import re

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import spooled
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError, reraise_ours
from disthealth_core.content.reader import FileReading, Reader
from disthealth_core.content.signatures import compression_of, starting_with
from disthealth_core.content.tars import is_tar

_HEADER = b"%PDF-"
_OBJECT = re.compile(rb"\d \d+ obj\b|endobj|endstream")


def read(document: Document, reading: FileReading) -> None:
    with spooled(document.chunks) as file:
        import pypdf
        from pypdf import errors

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it logs each syntax error that it forgives
        pages = 0
        try:
            for _ in pypdf.PdfReader(file).pages:
                pages += 1
                reading.advance(0)
        except errors.FileNotDecryptedError:
            raise NotJudgedError("The PDF needs a password.") from None
        except errors.PdfReadError as error:
            raise InvalidError(f"the PDF is damaged ({error})") from None
        except Exception as error:
            reraise_ours(error)
            raise NotJudgedError(f"The library for PDF cannot read it ({error!r}).") from None
    if not pages:
        raise EmptyError("no pages")
    reading.found()


def check_end(end: bytes) -> None:
    # A file that was added to, or laid out for the web, has earlier end marks too, with objects after them.
    mark = end.rfind(b"%%EOF")
    is_padding = not end.strip(b"\0 \r\n")
    if not is_padding and (mark < 0 or _OBJECT.search(end, mark)):
        raise InvalidError("the PDF is cut short: it lacks its end mark")


def _has_header(start: bytes) -> bool:
    """Readers accept a kilobyte of anything before it. But behind an archive's own header, it is a member's."""
    return _HEADER in start[: 1024 + len(_HEADER)] and not compression_of(start) and not is_tar(start)


READERS = {formats.PDF: Reader(read=read, signature=_has_header, hint=starting_with(_HEADER), check_end=check_end)}
