"""The deep parse, inside the parser's process: every document of a file, in constant memory."""

import time

from disthealth_core import formats
from disthealth_core.content.archives import Document, Unpacker
from disthealth_core.content.chunks import Chunks
from disthealth_core.content.findings import InvalidError, NotJudgedError, Parsed
from disthealth_core.content.rdf.parse import complaint, parse
from disthealth_core.content.rdf.reading import Contexts, ParseOptions, TripleCounter
from disthealth_core.sandbox import child
from disthealth_core.text import tidy
from disthealth_importer.limits import EXPANSION_ALLOWANCE_BYTES, ImportLimits
from disthealth_importer.split import parse_split

_REPORT_EVERY_S = 0.2


def parse_whole(syntax: str, url: str, contexts: Contexts, limits: ImportLimits, spool: bool) -> Parsed:
    """Raises NotJudgedError or MissingContextError."""
    counter = TripleCounter()
    meter, reading = _Meter(limits, counter), ParseOptions(url=url, contexts=contexts, take=counter.take)
    current: Document | None = None
    try:
        for document in Unpacker(meter.unpacked, spool=spool).documents(meter.packed(child.streamed_input()), syntax):
            current = document._replace(chunks=meter.watched(document.chunks))
            if current.syntax in (formats.N_TRIPLES, formats.N_QUADS) and limits.processes > 1:
                parse_split(current, reading, counter, limits.processes)
            else:
                parse(current, reading)
            current = None
    except InvalidError as error:
        return Parsed("syntax-error", tidy(complaint(error, current)), conclusive=True)
    return Parsed("triples" if counter.total else "empty", triples=counter.total, conclusive=True)


class _Meter:
    def __init__(self, limits: ImportLimits, counter: TripleCounter) -> None:
        self._limits, self._counter = limits, counter
        self._packed = self._unpacked = 0
        self._reported_at = time.monotonic()

    def packed(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._packed += len(chunk)
            yield chunk

    def watched(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self.unpacked(len(chunk))
            yield chunk

    def unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > max(EXPANSION_ALLOWANCE_BYTES, self._packed * self._limits.max_expansion):
            raise NotJudgedError(
                f"It expands more than the limit of {self._limits.max_expansion:,} times (--max-expansion)."
            )
        child.still_working()
        if time.monotonic() - self._reported_at > _REPORT_EVERY_S:
            self._reported_at = time.monotonic()
            child.report_progress(self._counter.total)
