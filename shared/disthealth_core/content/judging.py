"""From the documents of one file to one finding. The shallow and the deep parse both go through this."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.archives import Document, Unpacker
from disthealth_core.content.chunks import Chunks, Tail, Watched, drain, excerpt_of, peek
from disthealth_core.content.columns import FileColumns
from disthealth_core.content.digests import DataDigest, Hash, hashed
from disthealth_core.content.error_documents import refuse_error_document, refuse_error_message
from disthealth_core.content.findings import (
    CutError,
    EmptyError,
    ErrorDocumentError,
    InnerArchiveError,
    InvalidError,
    NotJudgedError,
    Parsed,
    PointerError,
)
from disthealth_core.content.members import FormatChoice
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.rdf.sniffing import syntax_shown_by
from disthealth_core.content.reader import Certainty, Expected, FileReading, Reader, complaint, name_of
from disthealth_core.content.registry import reader_for, suggested_by
from disthealth_core.content.signatures import END_BYTES, START_BYTES, is_binary, is_web_page, text_start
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


def unless_guessed(parsed: Parsed, message: str, expected: Expected, *, of_archive: bool) -> Parsed:
    """A bad finding becomes no verdict when the file was read as something that nobody said it is."""
    if expected.unopened:
        why = f"It seems to be compressed with {expected.unopened}, which is not opened."
    elif expected.certainty == "guessed" and not (of_archive and expected.is_packed):
        why = f"No format is declared or served, and its name or first bytes were all there was to go by. {message}"
    else:
        return parsed
    return Parsed("not-judged", tidy(why), conclusive=True, syntax=parsed.syntax)


class Judgement:
    def __init__(self, reading: FileReading, *, spool: bool) -> None:
        self._reading, self._expected = reading, reading.expected
        self._digest, self._columns = DataDigest(), FileColumns()
        self._choice = FormatChoice(self._expected.media_type, self._digest if reading.describes else None)
        self._unpacker = Unpacker(reading.advance, spool=spool, choice=self._choice)
        self._syntax = self._expected.media_type if reader_for(self._expected.media_type) else None
        self._current: Document | None = None
        # What the current document is packed in. An error of that is none of its reader's.
        self._packing = Watched(iter(()))
        self._is_inside_container = False
        self._first_empty: tuple[str | None, str] | None = None
        self._empty_members = 0
        # Of the members that are read as their names suggest: the first that is an error document, and whether
        # another may hold data though it could not be read.
        self._first_error_document: str | None = None
        self._has_unreadable_member = False

    def documents(self, chunks: Chunks) -> Iterator[Document]:
        return self._unpacker.documents(chunks, self._expected.media_type)

    @property
    def syntax(self) -> str | None:
        """The media type that the file is being read as."""
        return self._syntax or self._unpacker.archive

    @property
    def is_archive(self) -> bool:
        return self._unpacker.archive is not None

    def of(self, documents: Iterable[Document]) -> Parsed:
        """Raises NotJudgedError, MissingContextError, and CutError when the cut came before any data."""
        try:
            for document in documents:
                self._judge(document)
                self._current, self._is_inside_container = None, False
        except InvalidError as error:
            message = complaint(error, self._current)
            if isinstance(error, PointerError):
                return self._invalid(message)
            of_archive = error is self._packing.ending or not self._current
            return unless_guessed(self._invalid(message), message, self._expected, of_archive=of_archive)
        except CutError:
            if self._reading.has_data or self.is_container:
                return self._sound(conclusive=False)
            raise
        finally:
            # Its traceback holds the parser, which holds these chunks. The collector cannot see through pyoxigraph.
            if self._packing.ending:
                self._packing.ending.__traceback__ = None
        return self._whole()

    @property
    def is_container(self) -> bool:
        """Its signature is enough for a shallow verdict. RDF must show a statement, even in an archive."""
        return self._is_inside_container or (self.is_archive and self._expected.media_type not in RDF)

    def _judge(self, document: Document) -> None:
        reading, digest = self._reading, Hash()
        start, chunks = peek(document.chunks, START_BYTES)
        start, certainty = start[:START_BYTES], self._certainty_of(document)
        syntax = syntax_to_read(start, document.syntax, certainty)
        if reading.describes:
            chunks = hashed(chunks, digest, reader.without_timestamp if (reader := reader_for(syntax)) else bytes)
        self._packing = Watched(chunks)
        self._current = document = Document(document.name, syntax or formats.BINARY, self._packing)
        # An archive of RDF files is RDF, whatever was declared.
        if document.name is None or (syntax in RDF and self._syntax not in RDF_TYPES):
            self._syntax = syntax
        before, reading.tables, reading.digest = (reading.records, reading.has_data), {}, None
        try:
            try:
                self._read(document, start)
            except EmptyError as empty:
                self._first_empty = self._first_empty or (document.name, str(empty))
                self._empty_members += 1
                self._choice.note_no_data(document.name or "")
            except (InvalidError, NotJudgedError) as error:
                is_extra = document.name is not None and certainty == "guessed" and self._choice.takes_anything
                if error is self._packing.ending or not is_extra:
                    raise
                (reading.records, reading.has_data), reading.tables, reading.digest = before, {}, None
                self._note_unreadable(document, error)
                drain(self._packing)
        except InnerArchiveError:
            reading.records, reading.has_data = before
        else:
            if reading.describes:
                self._columns.add(document.name, reading.tables)
                self._digest.add(document.name, reading.digest or digest.digest())

    def _note_unreadable(self, document: Document, error: Exception) -> None:
        if isinstance(error, InvalidError):
            self._reading.warn("broken-member", complaint(error, document))
            self._choice.note_no_data(document.name or "")
        if isinstance(error, ErrorDocumentError):
            self._first_error_document = self._first_error_document or complaint(error, document)
        else:
            self._has_unreadable_member = True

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
            if error is self._packing.ending:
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
        document = document._replace(chunks=_checked_at_end(document.chunks, reader, start))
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

    def _whole(self) -> Parsed:
        """The finding on a file that was read to its end."""
        choice = self._choice
        if self.is_archive and (missing := choice.missing_gtfs_files):
            return self._invalid(
                f"The GTFS feed has no rows in {', '.join(missing)}, and is no timetable without them."
            )
        # A note on its own is all that some archives are meant to hold, but it does not make up for an empty table.
        has_only_notes = choice.has_bytes and not (self._first_empty or self._first_error_document)
        may_have_data = choice.has_unread_data or self._has_unreadable_member or has_only_notes
        if self._reading.has_data or (choice.takes_anything and may_have_data):
            self._warn_of_members()
            return self._described(self._sound(conclusive=True))
        if message := choice.damage or self._first_error_document:
            return unless_guessed(self._invalid(message), message, self._expected, of_archive=False)
        if self.syntax is None:
            return Parsed("not-judged", "Its bytes are of no known format.", conclusive=True)
        name, lack = self._first_empty or (None, "no members" if self.is_archive else _NO_BYTES)
        message = tidy(f"The member {name} has {lack}." if name else f"The file has {lack}.")
        said = None if self.syntax in RDF_TYPES else message
        empty = self._described(Parsed("empty", said, conclusive=True, syntax=self.syntax))
        if self._first_empty == (None, _NO_BYTES):
            return empty
        return unless_guessed(empty, message, self._expected, of_archive=self._first_empty is None)

    def _warn_of_members(self) -> None:
        choice, warn, is_feed = self._choice, self._reading.warn, self._expected.media_type == formats.GTFS
        # Documents and feeds have optional parts, which their programs write even when they are empty.
        if self._first_empty and not (choice.is_document or is_feed):
            more = f", and {counted(self._empty_members - 1, 'other')} hold no data" if self._empty_members > 1 else ""
            warn("empty-member", f"The member {self._first_empty[0]} has {self._first_empty[1]}{more}.")
        if choice.damage:
            warn("broken-member", choice.damage)
        if self.is_archive and (missing := choice.missing_companions):
            warn(
                "missing-member",
                f"The archive has no {' or '.join(missing)} file, which most programs need to open it.",
            )
        if self.is_archive and is_feed and not choice.is_feed_at_top:
            warn(
                "nested-feed",
                "The feed's files are in a folder or an inner archive. GTFS needs them at the top of the zip.",
            )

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

    def _invalid(self, message: str) -> Parsed:
        return Parsed("syntax-error", tidy(message), conclusive=True, syntax=self.syntax)

    def _described(self, parsed: Parsed) -> Parsed:
        if not self._reading.describes:
            return parsed
        columns = () if self._choice.is_document else self._columns.listed()
        return replace(parsed, columns=columns, data_digest=(self._digest or self._choice.notes_digest).digest().hex())


def _checked_at_end(chunks: Chunks, reader: Reader, start: bytes) -> Chunks:
    yield from (tail := Tail(chunks, END_BYTES))
    reader.check_ends(start, tail.length, tail.end)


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
