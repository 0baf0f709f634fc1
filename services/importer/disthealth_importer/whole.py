"""The deep parse, inside the parser's process: every document of a file, in constant memory."""

import time
from collections.abc import Callable

from disthealth_core.content.chunks import Chunks
from disthealth_core.content.findings import NotJudgedError, Parsed
from disthealth_core.content.judging import Judgement
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import Expected, FileReading
from disthealth_core.sandbox import child
from disthealth_importer.settings import EXPANSION_ALLOWANCE_BYTES, ImportLimits

_REPORT_EVERY_S = 0.2


def parse_whole(expected: Expected, contexts: Contexts, limits: ImportLimits, spool: bool) -> Parsed:
    """Raises NotJudgedError or MissingContextError."""
    meter = _Meter(limits, lambda: reading.triples.total)
    reading: FileReading = FileReading(
        expected, contexts, advance=meter.unpacked, is_shallow=False, describes=True, processes=limits.processes
    )
    judgement = Judgement(reading, spool=spool)
    documents = judgement.documents(meter.packed(child.streamed_input()))
    return judgement.of(document._replace(chunks=meter.watched(document.chunks)) for document in documents)


class _Meter:
    def __init__(self, limits: ImportLimits, triples: Callable[[], int]) -> None:
        self._limits, self._triples = limits, triples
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
            child.report_progress(self._triples())
