"""From the documents of one file to one finding. The shallow and the deep parse both go through this."""

from collections.abc import Iterable, Iterator

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.archives import Document, Unpacker
from disthealth_core.content.chunks import Chunks, drain, excerpt_of, peek
from disthealth_core.content.ends import checked_at_end
from disthealth_core.content.error_documents import refuse_error_document, refuse_error_message
from disthealth_core.content.findings import CutError, EmptyError, InvalidError, NotJudgedError, Parsed
from disthealth_core.content.members import FormatChoice
from disthealth_core.content.rdf.reader import RDF, syntax_shown_by
from disthealth_core.content.reader import Certainty, Expected, FileReading, Reader, complaint, name_of
from disthealth_core.content.registry import reader_for, suggested_by
from disthealth_core.content.signatures import START_BYTES, is_binary, is_web_page, text_start
from disthealth_core.text import counted, tidy

_NO_BYTES = "no bytes in it"
_COMPRESSION_TYPES = {
    "gzip": "application/gzip",
    "bzip2": "application/x-bzip2",
    "xz": "application/x-xz",
    "zstd": "application/zstd",
}


def syntax_to_read(start: bytes, syntax: str, certainty: Certainty) -> str | None:
    """The expected type, unless that is no one's firm word and the bytes show another."""
    reader = reader_for(syntax)
    if reader is None:
        return suggested_by(start)
    if syntax in RDF and certainty != "stated":
        return syntax_shown_by(start, syntax)
    if certainty == "guessed" and not reader.recognises(start):
        return suggested_by(start) or syntax
    if reader.signature and not reader.signature(start):
        return found if (found := suggested_by(start)) in reader.also else syntax
    return syntax


def doubted(message: str, syntax: str | None, expected: Expected, *, of_archive: bool) -> Parsed | None:
    """No verdict in place of a bad one, when the file was read as something that nobody said it is."""
    if expected.unopened:
        why = f"It seems to be compressed with {expected.unopened}, which is not opened."
    elif expected.certainty == "guessed" and not (of_archive and expected.is_packed):
        why = f"No format is declared or served, and its name or first bytes were all there was to go by. {message}"
    else:
        return None
    return Parsed("not-judged", tidy(why), conclusive=True, syntax=syntax)


class Judgement:
    def __init__(self, reading: FileReading, *, spool: bool) -> None:
        self._reading, self._expected = reading, reading.expected
        self._choice = FormatChoice(self._expected.media_type)
        self._unpacker = Unpacker(reading.advance, spool=spool, choice=self._choice)
        self._syntax = self._expected.media_type if reader_for(self._expected.media_type) else None
        self._current: Document | None = None
        # The last exception came from what the document is packed in, and not from its reader.
        self._is_archive_fault = False
        self._is_inside_container = False
        self._first_empty: tuple[str | None, str] | None = None
        self._empty_members = 0

    def documents(self, chunks: Chunks) -> Iterator[Document]:
        return self._unpacker.documents(chunks, self._expected.media_type)

    @property
    def syntax(self) -> str | None:
        """The media type that the file is being read as."""
        return self._syntax or self._unpacker.archive

    def of(self, documents: Iterable[Document]) -> Parsed:
        """Raises NotJudgedError, MissingContextError, and CutError when the cut came before any data."""
        try:
            for document in documents:
                self._judge(document)
                self._current, self._is_inside_container = None, False
        except InvalidError as error:
            message, of_archive = complaint(error, self._current), self._is_archive_fault or not self._current
            return doubted(message, self.syntax, self._expected, of_archive=of_archive) or Parsed(
                "syntax-error", message, conclusive=True, syntax=self.syntax
            )
        except CutError:
            if self._reading.has_data or self.is_container:
                return self._sound(conclusive=False)
            raise
        # A member that is taken for an empty table by its name alone is still something in the archive.
        has_members = self._choice.has_unread_bytes if self._expected.certainty == "named" else self._choice.has_bytes
        if self._reading.has_data or (self._choice.takes_anything and has_members):
            self._warn_of_members()
            return self._sound(conclusive=True)
        return self._empty()

    @property
    def is_container(self) -> bool:
        """Its signature is enough for a shallow verdict. RDF must show a statement, even in an archive."""
        is_archive = self._unpacker.archive is not None and self._expected.media_type not in RDF
        return self._is_inside_container or is_archive

    def _judge(self, document: Document) -> None:
        start, chunks = peek(self._watched(document.chunks), START_BYTES)
        start, certainty = start[:START_BYTES], self._certainty_of(document)
        syntax = syntax_to_read(start, document.syntax, certainty)
        # What went wrong while peeking is met again by whoever reads on.
        self._is_archive_fault = False
        self._current = document = Document(document.name, syntax or formats.BINARY, self._watched(chunks))
        # An archive of RDF files is RDF, whatever was declared.
        if document.name is None or (syntax in RDF and self._syntax not in RDF_TYPES):
            self._syntax = syntax
        records = self._reading.records
        try:
            self._read(document, start)
        except EmptyError as empty:
            self._first_empty = self._first_empty or (document.name, str(empty))
            self._empty_members += 1
        except (InvalidError, NotJudgedError) as error:
            is_extra = document.name is not None and certainty == "guessed" and self._choice.takes_anything
            if self._is_archive_fault or not is_extra:
                raise
            self._reading.records = records
            if isinstance(error, InvalidError):
                self._reading.warn("broken-member", complaint(error, document))

    def _read(self, document: Document, start: bytes) -> None:
        reader = reader_for(document.syntax)
        if len(start) < START_BYTES and not text_start(start):
            drain(document.chunks)
            raise EmptyError("nothing but blanks in it" if start else _NO_BYTES)
        if reader is None:
            self._read_unknown(document, start)
            return
        if document.syntax not in RDF:
            refuse_error_document(start, document.syntax)
        if reader.signature:
            self._read_binary(document, reader, start)
            return
        assert reader.read
        try:
            reader.read(document, self._reading)
        except (InvalidError, EmptyError) as error:
            if self._is_archive_fault:
                raise
            # RDF is asked only now, since its own terms may have the names that an error has.
            refuse_error_message(start)
            if isinstance(error, InvalidError) and (found := _foreign_format(start, document.syntax, reader)):
                raise _another_format(found, document, start) from None
            raise

    def _read_binary(self, document: Document, reader: Reader, start: bytes) -> None:
        assert reader.signature
        if not reader.signature(start):
            if len(start) < START_BYTES:
                # A download that stalled after a few bytes has not shown its signature yet.
                drain(document.chunks)
            raise _another_format(suggested_by(start), document, start)
        if document.name is None and self._expected.certainty != "guessed":
            self._warn_of_other_format(document)
        self._is_inside_container = True
        document = document._replace(chunks=checked_at_end(document.chunks, reader, start))
        if reader.read:
            reader.read(document, self._reading)
        else:
            drain(document.chunks)
            self._reading.found()

    def _read_unknown(self, document: Document, start: bytes) -> None:
        """Of a compressed file with unknown contents, only the checksums are checked."""
        if self._expected.is_packed and self._unpacker.compression and not is_web_page(start):
            self._syntax = _COMPRESSION_TYPES[self._unpacker.compression]
            self._reading.found()
            drain(document.chunks)

    def _watched(self, chunks: Chunks) -> Chunks:
        try:
            yield from chunks
        except (InvalidError, NotJudgedError):
            self._is_archive_fault = True
            raise

    def _certainty_of(self, document: Document) -> Certainty:
        certainty = self._expected.certainty
        if document.name is None or certainty == "guessed":
            return certainty
        return "guessed" if self._choice.takes_anything and certainty == "stated" else "named"

    def _warn_of_other_format(self, document: Document) -> None:
        wanted = self._expected.media_type
        if reader_for(wanted) not in (None, reader_for(document.syntax)):
            message = f"It is {name_of(document.syntax)}, and not {name_of(wanted)}. Correct the declared format."
            self._reading.warn("other-format", message)

    def _warn_of_members(self) -> None:
        if self._first_empty:
            more = f", and {counted(self._empty_members - 1, 'other')} hold no data" if self._empty_members > 1 else ""
            self._reading.warn("empty-member", f"The member {self._first_empty[0]} has {self._first_empty[1]}{more}.")
        if self._unpacker.archive and (missing := self._choice.missing_companions):
            message = f"The archive has no {' or '.join(missing)} file, which most programs need to open it."
            self._reading.warn("missing-member", message)

    def _sound(self, *, conclusive: bool) -> Parsed:
        reading = self._reading
        return Parsed(
            "data",
            triples=reading.triples.total,
            records=reading.records,
            conclusive=conclusive,
            syntax=self.syntax,
            warnings=tuple(reading.warnings.values()),
        )

    def _empty(self) -> Parsed:
        if self.syntax is None:
            return Parsed("not-judged", "Its bytes are of no known format.", conclusive=True)
        name, lack = self._first_empty or (None, "no members" if self._unpacker.archive else _NO_BYTES)
        message = f"The member {name} has {lack}." if name else f"The file has {lack}."
        is_plain_to_see = self._first_empty == (None, _NO_BYTES)
        doubt = doubted(message, self.syntax, self._expected, of_archive=self._first_empty is None)
        if doubt and not is_plain_to_see:
            return doubt
        return Parsed("empty", None if self.syntax in RDF_TYPES else tidy(message), conclusive=True, syntax=self.syntax)


def _foreign_format(start: bytes, syntax: str, reader: Reader) -> str | None:
    """What a text that failed to parse plainly is instead. Within a family, the parser's own words say more."""
    if is_binary(start):
        return suggested_by(start)
    found = None if syntax in RDF or reader.recognises(start) else suggested_by(start)
    other = reader_for(found)
    return found if other and other.read is not reader.read and syntax not in formats.MAP_SERVICES else None


def _another_format(found: str | None, document: Document, start: bytes) -> InvalidError:
    wanted = name_of(document.syntax)
    if found is None:
        words = None if is_binary(start) or b"\0" in start else excerpt_of(text_start(start).decode(errors="replace"))
        return InvalidError(f"the file is not {wanted}, for it lacks that format's signature", excerpt=words)
    return InvalidError(f"the format of the file is {name_of(found)}, and not {wanted}")
