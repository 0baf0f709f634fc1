"""The shallow parse: the first 256 KiB after decompression. Our own cut never makes a file invalid."""

from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content.archives import Document, Unpacker
from disthealth_core.content.chunks import ending_in
from disthealth_core.content.findings import CutError, InvalidError, NeedsWholeFileError, NotJudgedError, Parsed
from disthealth_core.content.rdf.json_stream import closed
from disthealth_core.content.rdf.parse import complaint, parse
from disthealth_core.content.rdf.reading import Contexts, ParseOptions, TripleCounter
from disthealth_core.content.signatures import BYTE_ORDER_MARK, SLICE_BYTES
from disthealth_core.messages.fingerprint import digest_of
from disthealth_core.text import in_bytes, tidy

_SKIPPED_BYTES = 64_000_000


def parse_start(raw: bytes, is_whole: bool, syntax: str, url: str, contexts: Contexts) -> Parsed:
    """Raises only MissingContextError."""
    piece = _Slice(raw, is_whole, syntax, spool=False)
    if isinstance(piece.ending, NeedsWholeFileError) and is_whole:
        piece = _Slice(raw, is_whole, syntax, spool=True)
    decoded = b"".join(text for _, text in piece.documents)
    settled = is_whole or len(decoded) == SLICE_BYTES
    return replace(_judge(piece, url, contexts), digest=digest_of(decoded), settled=settled)


class _Slice:
    """The documents in the slice with their text, and what ended it, unless that was the end of the file."""

    def __init__(self, raw: bytes, is_whole: bool, syntax: str, *, spool: bool) -> None:
        self.documents: list[tuple[Document, bytearray]] = []
        self.ending: Exception | None = None
        # The ending fell inside the last document, not after it.
        self.is_open = False
        self._skipped, room = 0, SLICE_BYTES
        chunks = ending_in(raw, None if is_whole else CutError())
        try:
            for document in Unpacker(self._skip, spool=spool).documents(chunks, syntax):
                self.documents.append((document, text := bytearray()))
                self.is_open = True
                for chunk in document.chunks:
                    text += chunk[:room]
                    if (room := room - len(chunk)) < 0:
                        raise CutError
                self.is_open = False
        except (CutError, InvalidError, NotJudgedError) as ending:
            self.ending = ending

    def _skip(self, size: int) -> None:
        self._skipped += size
        if self._skipped > _SKIPPED_BYTES:
            raise CutError


def _judge(piece: _Slice, url: str, contexts: Contexts) -> Parsed:
    counter = TripleCounter()
    reading, current = ParseOptions(url=url, contexts=contexts, take=counter.take), None
    try:
        for number, (current, text) in enumerate(piece.documents, 1):
            ending = piece.ending if piece.is_open and number == len(piece.documents) else None
            parse(current._replace(chunks=ending_in(bytes(text), ending)), reading)
        current = None
        if piece.ending:
            raise piece.ending
    except InvalidError as error:
        return Parsed("syntax-error", complaint(error, current), conclusive=True)
    except NotJudgedError as error:
        return Parsed("not-judged", tidy(str(error)))
    except CutError:
        if not counter.total and current and current.syntax == formats.JSON_LD:
            counter.add(_count_as_if_ended(current, bytes(piece.documents[-1][1]), reading))
        if not counter.total:
            size = sum(len(text) for _, text in piece.documents)
            return Parsed(
                "not-judged", f"No whole statement is in the first {in_bytes(size)}, which is all that was read."
            )
        return Parsed("triples", triples=counter.total)
    return Parsed("triples" if counter.total else "empty", triples=counter.total, conclusive=True)


def _count_as_if_ended(document: Document, text: bytes, reading: ParseOptions) -> int:
    """A JSON-LD node gives its triples only when it ends. An error now may be the cut's, so it does not count."""
    counter, whole = TripleCounter(), closed(text.removeprefix(BYTE_ORDER_MARK))
    try:
        parse(document._replace(chunks=iter([whole])), replace(reading, take=counter.take))
    except (InvalidError, NotJudgedError):
        return 0
    return counter.total
