"""One page of a source into the spool. This runs in the parser's process."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from disthealth_catalog import spool
from disthealth_catalog.pages import PageContent, PageSummary, SourcePage
from disthealth_catalog.sources import KINDS
from disthealth_catalog.statements import Statements
from disthealth_core import formats
from disthealth_core.content.archives import Document, Unpacker
from disthealth_core.content.chunks import CHUNK_BYTES, Chunks
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.parse import without_byte_order_mark
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import complaint
from disthealth_core.content.signatures import BYTE_ORDER_MARK
from disthealth_core.sandbox import child

_READ_AHEAD_FROM_BYTES = 2_000_000
_CHUNKS_AHEAD = 8


def parse_page(page: SourcePage, contexts: Contexts) -> PageSummary:
    """Raises NotJudgedError, with the cause and the place, for a page that cannot be read."""
    size = 0

    def count(more: int) -> None:
        nonlocal size
        child.still_working()
        size += more
        page.limits.require_size(page.bytes_before + size, "expands past")

    with spool.opened(page.spool) as database:
        statements = Statements(database, page)
        database.execute("SAVEPOINT page")
        try:
            for number, document in enumerate(_documents(page, count)):
                start, chunks = without_byte_order_mark(document.chunks)
                start = start.removeprefix(BYTE_ORDER_MARK).lstrip()
                reopen = partial(_reopened, page, number)
                content = PageContent(page, document.name, document.syntax, start, chunks, reopen, contexts)
                next(kind for kind in KINDS if kind.recognises(content)).read(content, statements)
        except InvalidError as error:
            raise NotJudgedError(complaint(error, None)) from None
        statements.flush()
        if statements.summary.statements < page.expected_statements:
            database.execute("ROLLBACK TO page")
            statements.summary.distributions = 0
    statements.summary.unpacked_bytes = size
    return statements.summary


def _documents(page: SourcePage, count: Callable[[int], None]) -> Iterator[Document]:
    def counted(chunks: Chunks) -> Chunks:
        for chunk in chunks:
            count(len(chunk))
            yield chunk

    is_large = page.path.stat().st_size > _READ_AHEAD_FROM_BYTES
    with page.path.open("rb") as file:
        chunks = iter(partial(file.read, CHUNK_BYTES), b"")
        for document in Unpacker(count, spool=True).documents(chunks, page.hint or formats.TURTLE):
            yield document._replace(chunks=counted(_read_ahead(document.chunks) if is_large else document.chunks))


def _read_ahead(chunks: Chunks) -> Chunks:
    """Decompression leaves the interpreter free, so another core can do it while the parser works."""

    def more() -> list[bytes]:
        return list(islice(chunks, _CHUNKS_AHEAD))

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(more)
        while ready := coming.result():
            coming = thread.submit(more)
            yield from ready


def _reopened(page: SourcePage, number: int) -> Chunks:
    for document in islice(_documents(page, lambda _: child.still_working()), number, number + 1):
        yield from without_byte_order_mark(document.chunks)[1]
