"""How a parse ends. Only InvalidError and EmptyError blame the file."""

import errno
from typing import Literal

from msgspec import Struct

from disthealth.documents import Column, Notice


class InvalidError(Exception):
    """The file breaks its grammar, or its archive is damaged."""

    def __init__(self, reason: str, line: int | None = None, excerpt: str | None = None) -> None:
        super().__init__(reason, line, excerpt)
        self.reason, self.line, self.excerpt = reason, line, excerpt

    def __str__(self) -> str:
        place = f"on line {self.line}: " if self.line else ""
        return f"{place}{self.reason.rstrip('.')}." + (f" It reads: {self.excerpt}" if self.excerpt else "")


class ErrorDocumentError(InvalidError):
    """In place of the data there is a server's error, a web page, or a pointer to a file that is kept elsewhere."""


class PointerError(ErrorDocumentError):
    """No format's file is such a pointer, so it is held even against a format that was only guessed."""


class InnerArchiveError(InvalidError):
    """An archive inside the archive cannot be read. That has been noted, and the other members can still be read."""


class EmptyError(Exception):
    """The file is sound and holds no data. The argument completes "It has …"."""


class NotJudgedError(Exception):
    """One of our limits, or a gap in a library."""


class KilledError(NotJudgedError):
    """Something outside ended the parser's process, so another try may well succeed."""


class NeedsWholeFileError(NotJudgedError):
    """A zip that can only be read from its index, which stands at its end."""


class CutError(Exception):
    """We stopped reading. Raised in place of the end of the input, so that no parser takes it for one."""


class MissingContextError(Exception):
    """The parser makes no requests: its caller fetches this JSON-LD context, and runs it again."""


def reraise_ours(error: BaseException) -> None:
    """For a reader that catches whatever its library raises: a cut, a limit or our own trouble is not the file's.

    A panic in a library that is written in Rust is no Exception, and is left to the reader.
    """
    is_system_error = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
    if is_system_error or isinstance(error, CutError | NotJudgedError | MemoryError | SystemExit | KeyboardInterrupt):
        raise error


class Parsed(Struct, frozen=True):
    finding: Literal["data", "empty", "syntax-error", "not-judged"]
    message: str | None = None
    triples: int = 0
    # Reading on could not change the finding.
    conclusive: bool = False
    # Of the decoded start of the file. It is `settled` when more bytes could not change it.
    digest: str | None = None
    settled: bool = False
    # The media type that it was read as. None for bytes of no known format.
    syntax: str | None = None
    # Exact only when the file was described.
    records: int | None = None
    warnings: tuple[Notice, ...] = ()
    # These two describe a file that was read whole and has no error, for a caller that asked for them.
    columns: tuple[Column, ...] = ()
    # Of all the file's data, whatever it is packed in and whenever it was written. At most 32 characters.
    data_digest: str | None = None
