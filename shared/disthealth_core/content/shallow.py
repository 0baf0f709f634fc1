"""The shallow parse: the first 256 KiB after decompression. Our own cut never makes a file invalid."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content import zips
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import ending_in
from disthealth_core.content.findings import (
    CutError,
    InnerArchiveError,
    InvalidError,
    NeedsWholeFileError,
    NotJudgedError,
    Parsed,
)
from disthealth_core.content.judging import Judgement, syntax_to_read, unless_guessed
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import Expected, FileReading, complaint
from disthealth_core.content.registry import outermost_reader, reader_for
from disthealth_core.content.signatures import END_BYTES, SLICE_BYTES, START_BYTES, compression_of, without_gzip
from disthealth_core.messages.fingerprint import digest_of
from disthealth_core.text import in_bytes, tidy

# What is unpacked beside the slice, such as skipped members and the sheets of a workbook, is cut off here.
_UNPACKED_BYTES = 16_000_000
_CPU_S = 1.0


def parse_start(raw: bytes, is_whole: bool, expected: Expected, contexts: Contexts, describe: bool = False) -> Parsed:
    """With `describe`, a file that is read whole gets its columns and data digest. Raises only MissingContextError."""
    piece = _Slice(raw, is_whole, expected, contexts, describe and is_whole, spool=False)
    if isinstance(piece.ending, NeedsWholeFileError) and is_whole:
        piece = _Slice(raw, is_whole, expected, contexts, describe, spool=True)
    parsed = piece.judged()
    if is_whole:
        parsed = with_ends(parsed, expected, raw, len(raw), raw[-END_BYTES:])
    return replace(parsed, digest=digest_of(piece.telling_bytes()), settled=is_whole or piece.size >= SLICE_BYTES)


def with_ends(parsed: Parsed, expected: Expected, raw: bytes, size: int | None, end: bytes | None) -> Parsed:
    """The finding on a file's start, once its size or its last bytes are known too."""
    reader = None if parsed.conclusive else outermost_reader(raw, parsed.syntax)
    try:
        if reader:
            reader.check_ends(raw, size, end)
    except InvalidError as error:
        message = complaint(error, None)
        broken = Parsed("syntax-error", message, conclusive=True, syntax=parsed.syntax)
        broken = unless_guessed(broken, message, expected, of_archive=True)
        return replace(broken, digest=parsed.digest, settled=parsed.settled)
    return parsed


def is_harmless(raw: bytes, expected: Expected) -> bool:
    """Too small and plain to hurt, and quicker to parse than to send to another process."""
    if len(raw) > START_BYTES or compression_of(raw) or b"\0" in raw:
        return False
    reader = reader_for(syntax_to_read(raw, expected.media_type, expected.certainty))
    return reader is None or bool(reader.is_harmless and reader.is_harmless(raw))


class _Kept(NamedTuple):
    document: Document
    text: bytes
    # What its chunks ended in, unless that was the end of the document.
    ending: Exception | None


class _Slice:
    """The documents in the slice with their bytes, and what ended it, unless that was the end of the file."""

    def __init__(
        self, raw: bytes, is_whole: bool, expected: Expected, contexts: Contexts, describe: bool, *, spool: bool
    ) -> None:
        self._raw, self._is_whole, self._kept = raw, is_whole, list[_Kept]()
        self.ending: Exception | None = None
        self.size, self._is_rdf, self._allowance = 0, expected.media_type in RDF, _Allowance()
        reading = FileReading(expected, contexts, advance=self._allowance.spend, is_shallow=True, describes=describe)
        self._judgement = Judgement(reading, spool=spool)
        try:
            for document in self._judgement.documents(ending_in(raw, None if is_whole else CutError())):
                self._keep(document)
        except (CutError, InvalidError, NotJudgedError) as ending:
            self.ending = self._as_met(ending)

    def judged(self) -> Parsed:
        self._allowance.start_judging()
        try:
            return self._judgement.of(self._replayed())
        except NotJudgedError as error:
            why = tidy(str(error))
        except CutError:
            unit = "statement" if self._is_rdf else "record"
            why = f"No whole {unit} is in the first {in_bytes(self.size)}, which is all that was read."
        return Parsed("not-judged", why, syntax=self._judgement.syntax)

    def telling_bytes(self) -> bytes:
        """What tells this version of the file from another, and stays the same when the same data is zipped anew."""
        if self._kept:
            texts = [_without_timestamps(one.text, one.document.syntax) for one in self._kept]
            has_zip = any(compression_of(one.text) == "zip" for one in self._kept)
            is_cut = isinstance(self._kept[-1].ending, CutError)
            end_may_move = is_cut and (has_zip or (self._judgement.is_archive and self.size < SLICE_BYTES))
        else:
            # An archive of which no member was read is told apart by its own bytes.
            start = without_gzip(self._raw, SLICE_BYTES + 1)
            texts = [_without_timestamps(start[:SLICE_BYTES], formats.ZIP)]
            end_may_move = compression_of(start) == "zip" and (len(start) > SLICE_BYTES or not self._is_whole)
        if end_may_move:
            # Where our cut falls in the data depends on the length of what was left out before it.
            texts[-1] = texts[-1][: 1 << len(texts[-1]).bit_length() >> 1]
        return b"".join(texts)

    def _keep(self, document: Document) -> None:
        text, ending = bytearray(), None
        try:
            for chunk in document.chunks:
                text += chunk[: (room := SLICE_BYTES - self.size - len(text))]
                if len(chunk) > room:
                    raise CutError
        except (CutError, InvalidError, NotJudgedError) as error:
            ending = self._as_met(error)
            if not isinstance(error, InnerArchiveError):
                raise
        finally:
            self._kept.append(_Kept(document, bytes(text), ending))
            self.size += len(text)

    def _as_met(self, ending: Exception) -> Exception:
        """For all but RDF, the start of a zip that cannot be streamed is as good as any other zip's."""
        is_only_cut = isinstance(ending, NeedsWholeFileError) and not (self._is_whole or self._is_rdf)
        return CutError() if is_only_cut else ending

    def _replayed(self) -> Iterator[Document]:
        for document, text, ending in self._kept:
            yield document._replace(chunks=ending_in(text, ending))
        if self.ending:
            raise self.ending


def _without_timestamps(text: bytes, syntax: str) -> bytes:
    """A text stays as it is, so that the fingerprints of plain files stay those of earlier releases."""
    if compression_of(text) == "zip":
        return zips.without_timestamps(text)
    reader = reader_for(syntax)
    return reader.without_timestamp(text) if reader and reader.signature else text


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


Arguments = tuple[bytes, bool, Expected, Contexts, bool]


def parse_starts(batch: list[Arguments]) -> list[Parsed]:
    """Several in one call to the sandbox."""
    return [parse_start(*arguments) for arguments in batch]
