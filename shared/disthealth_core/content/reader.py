"""The interface that every format implements, for the shallow and the deep parse alike.

A reader is given one document, and reads its chunks to their end. It reports the data that it finds to the
`FileReading`, and raises InvalidError, EmptyError or NotJudgedError. In a shallow parse the chunks end in CutError,
which the reader lets through: what it found until then counts.
"""

import codecs
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Literal

from msgspec import Struct

from disthealth.documents import Notice
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import peek
from disthealth_core.content.columns import Columns
from disthealth_core.content.findings import InvalidError
from disthealth_core.content.rdf.reading import Contexts, TripleCounter
from disthealth_core.content.signatures import encoding_by_mark
from disthealth_core.text import tidy

# "stated": the description or the server names the type, and the file is held to it.
# "named": the same, but the bytes may show another RDF syntax. For a local file, a member, and a plain "RDF".
# "guessed": our own reading of a URL or of the bytes, which never condemns the file.
Certainty = Literal["stated", "named", "guessed"]


class Expected(Struct, frozen=True, kw_only=True):
    """What a file should be, and what its answer's headers say about reading it."""

    # formats.BINARY leaves it to the bytes.
    media_type: str
    url: str
    certainty: Certainty = "stated"
    # The description or the server names an archive or a compression, so damage to that is never a guess.
    is_packed: bool = False
    # A compression without a signature that we do not open, suggested by the name or the served type.
    unopened: str | None = None
    served_as_rdf: bool = True
    charset: str | None = None
    link_context: str | None = None


class FileReading:
    """What readers are given beside their document, and what they have found in the documents of one file."""

    def __init__(
        self,
        expected: Expected,
        contexts: Contexts,
        *,
        advance: Callable[[int], None],
        is_shallow: bool,
        describes: bool,
        processes: int = 1,
    ) -> None:
        self.expected, self.contexts, self.is_shallow, self.processes = expected, contexts, is_shallow, processes
        # Columns, a digest and an exact count are wanted. A probe wants only the verdict.
        self.describes = describes
        # A reader that unpacks bytes by itself reports their number here, and 0 to show that it is not stuck.
        self.advance = advance
        self.triples = TripleCounter()
        self.records: int | None = None
        self.has_data = False
        self.warnings: dict[str, Notice] = {}
        # Of the document that is being read: its tables by name, and a digest to take the place of that of its bytes.
        self.tables: dict[str, Columns] = {}
        self.digest: bytes | None = None

    def found(self, records: int | None = None) -> None:
        """The document holds data; `records` rows, items or features of it, where the format has such."""
        self.has_data = True
        if records:
            self.records = (self.records or 0) + records

    def warn(self, code: str, message: str, document: Document | None = None) -> None:
        """Only the first warning with each code is kept."""
        member = f"In {document.name}: " if document and document.name else ""
        self.warnings.setdefault(code, Notice(code=code, message=tidy(member + message)))


class Reader(Struct, frozen=True, kw_only=True):
    # None for a format of which only the start and the end are checked, and which is therefore never downloaded.
    read: Callable[[Document, FileReading], None] | None = None
    # The test that the start of every such file passes. Text formats have none.
    signature: Callable[[bytes], object] | None = None
    # The test that suggests this format when nothing is declared, if that is not the signature.
    hint: Callable[[bytes], object] | None = None
    # The least size that the start promises.
    stated_size: Callable[[bytes], int] | None = None
    # Raises InvalidError unless these last bytes are the end of such a file.
    check_end: Callable[[bytes], None] | None = None
    # The formats that pass for this one, in an archive or from a server.
    also: frozenset[str] = frozenset()
    # The files that belong beside it in an archive, by extension.
    companions: tuple[str, ...] = ()
    # The start of a file without the time at which it was written, which is no part of its data.
    without_timestamp: Callable[[bytes], bytes] = bytes
    # A binary format that is opened even in an archive that may hold anything.
    has_columns: bool = False
    # True for a few kilobytes that cannot hurt this reader, and so need no trip to the sandbox.
    is_harmless: Callable[[bytes], bool] | None = None

    def recognises(self, start: bytes) -> bool:
        test = self.hint or self.signature
        return bool(test and test(start))

    def check_ends(self, start: bytes, size: int | None, end: bytes | None) -> None:
        """Raises InvalidError for a file that is cut short. What is None is unknown, and is not checked."""
        if self.stated_size and size is not None and size < (stated := self.stated_size(start)):
            raise InvalidError(f"the file is cut short: its header promises {stated:,} bytes, and it has {size:,}")
        if self.check_end and end is not None:
            self.check_end(end)


def name_of(media_type: str) -> str:
    return formats.NAMES.get(media_type, media_type)


def text_of(document: Document, reading: FileReading) -> Iterator[str]:
    """The document as text. Only its structure is judged, so bytes that are not UTF-8 pass as surrogates."""
    start, chunks = peek(document.chunks, 4)
    encoding = encoding_by_mark(start)
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chain(filter(None, chunks), [b""]):
        state = decoder.getstate()
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError:
            message = "The text is not UTF-8, so readers must guess its encoding. Save it as UTF-8."
            reading.warn("not-utf-8", message, document)
            decoder.errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
            decoder.setstate(state)
            text = decoder.decode(chunk, final=not chunk)
        yield text


def complaint(error: InvalidError, document: Document | None) -> str:
    """The message of a parse-error: the format, the member, the line, the reason, the text."""
    if document is None or error.line is None:
        sentence = str(error)
        member = f"In {document.name}: " if document and document.name else ""
        return tidy(member + sentence[0].upper() + sentence[1:])
    member = f" in {document.name}" if document.name else ""
    reason = tidy(error.reason, 300)
    return tidy(f"Invalid {name_of(document.syntax)}{member} {InvalidError(reason, error.line, error.excerpt)}")
