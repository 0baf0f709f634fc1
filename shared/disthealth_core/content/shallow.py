"""The shallow parse: the first 256 KiB after decompression. Our own cut never makes a file invalid."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import ending_in
from disthealth_core.content.ends import check_ends, outermost_reader
from disthealth_core.content.findings import CutError, InvalidError, NeedsWholeFileError, NotJudgedError, Parsed
from disthealth_core.content.judging import Judgement, doubted, syntax_to_read
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import Expected, FileReading, complaint
from disthealth_core.content.registry import reader_for
from disthealth_core.content.signatures import END_BYTES, SLICE_BYTES, START_BYTES, compression_of, without_gzip
from disthealth_core.messages.fingerprint import digest_of
from disthealth_core.text import in_bytes, tidy

# What is unpacked beside the slice, such as skipped members and the sheets of a workbook, is cut off here.
_UNPACKED_BYTES = 16_000_000
_CPU_S = 1.0


def parse_start(raw: bytes, is_whole: bool, expected: Expected, contexts: Contexts, describe: bool = False) -> Parsed:
    """With `describe`, a file that is read whole gets its columns and data digest. Raises only MissingContextError."""
    piece = _Slice(raw, is_whole, expected, contexts, spool=False)
    if isinstance(piece.ending, NeedsWholeFileError) and is_whole:
        piece = _Slice(raw, is_whole, expected, contexts, spool=True)
    parsed = piece.judged()
    if is_whole:
        parsed = with_ends(parsed, expected, raw, len(raw), raw[-END_BYTES:])
    # An archive of which no member was read is told apart by its own bytes.
    decoded = b"".join(text for _, text in piece.documents) if piece.documents else without_gzip(raw, SLICE_BYTES)
    return replace(parsed, digest=digest_of(decoded[:SLICE_BYTES]), settled=is_whole or len(decoded) >= SLICE_BYTES)


def with_ends(parsed: Parsed, expected: Expected, raw: bytes, size: int | None, end: bytes | None) -> Parsed:
    """The finding on a file's start, once its size or its last bytes are known too."""
    reader = None if parsed.conclusive else outermost_reader(raw, parsed.syntax)
    try:
        if reader:
            check_ends(reader, raw, size, end)
    except InvalidError as error:
        message = complaint(error, None)
        broken = doubted(message, parsed.syntax, expected, of_archive=True) or Parsed("syntax-error", message)
        return replace(broken, conclusive=True, syntax=parsed.syntax, digest=parsed.digest, settled=parsed.settled)
    return parsed


def is_harmless(raw: bytes, expected: Expected) -> bool:
    """Too small and plain to hurt, and quicker to parse than to send to another process."""
    if len(raw) > START_BYTES or compression_of(raw) or b"\0" in raw:
        return False
    reader = reader_for(syntax_to_read(raw, expected.media_type, expected.certainty))
    return reader is None or bool(reader.is_harmless and reader.is_harmless(raw))


class _Slice:
    """The documents in the slice with their bytes, and what ended it, unless that was the end of the file."""

    def __init__(self, raw: bytes, is_whole: bool, expected: Expected, contexts: Contexts, *, spool: bool) -> None:
        self.documents: list[tuple[Document, bytearray]] = []
        self.ending: Exception | None = None
        self._is_rdf = expected.media_type in RDF
        self._allowance = _Allowance()
        reading = FileReading(expected, contexts, advance=self._allowance.spend, is_shallow=True)
        self._judgement = Judgement(reading, spool=spool)
        # The ending fell inside the last document, not after it.
        self._is_open, room = False, SLICE_BYTES
        try:
            for document in self._judgement.documents(ending_in(raw, None if is_whole else CutError())):
                self.documents.append((document, text := bytearray()))
                self._is_open = True
                for chunk in document.chunks:
                    text += chunk[:room]
                    if (room := room - len(chunk)) < 0:
                        raise CutError
                self._is_open = False
        except (CutError, InvalidError, NotJudgedError) as ending:
            self.ending = ending
        if isinstance(self.ending, NeedsWholeFileError) and not (is_whole or self._is_rdf):
            self.ending = CutError()

    def judged(self) -> Parsed:
        self._allowance.start_judging()
        try:
            return self._judgement.of(self._replayed())
        except NotJudgedError as error:
            why = tidy(str(error))
        except CutError:
            size, unit = sum(len(text) for _, text in self.documents), "statement" if self._is_rdf else "record"
            why = f"No whole {unit} is in the first {in_bytes(size)}, which is all that was read."
        return Parsed("not-judged", why, syntax=self._judgement.syntax)

    def _replayed(self) -> Iterator[Document]:
        for number, (document, text) in enumerate(self.documents, 1):
            ending = self.ending if self._is_open and number == len(self.documents) else None
            yield document._replace(chunks=ending_in(bytes(text), ending))
        if self.ending:
            raise self.ending


class _Allowance:
    """How much may be unpacked beside the slice. It holds no bytes, so they are freed as soon as the parse ends."""

    def __init__(self) -> None:
        self._unpacked, self._is_judging, self._deadline = 0, False, 0.0

    def start_judging(self) -> None:
        self._unpacked, self._is_judging = 0, True

    def spend(self, size: int) -> None:
        self._unpacked += size
        # The clock has no say in which bytes are in the slice, since their digest must not vary.
        if self._unpacked > _UNPACKED_BYTES or (self._is_judging and self._is_out_of_time()):
            raise CutError

    def _is_out_of_time(self) -> bool:
        """Counted from the first unpacking. Reading this clock is a system call, which most files can do without."""
        now = time.process_time()
        self._deadline = self._deadline or now + _CPU_S
        return now > self._deadline
