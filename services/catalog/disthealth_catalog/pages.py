"""What passes to the parser's process and back: a page to parse, and what it turned out to be."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from disthealth.documents import Notice
from disthealth_catalog.settings import SourceLimits
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.rdf.reading import Contexts


class QueryRefusedError(NotJudgedError):
    """A service answered with an error of its own protocol."""


class SourcePage(Struct, frozen=True, kw_only=True):
    path: Path
    spool: Path
    # Where it came from, without any key. It is a valid IRI, and relative IRIs resolve against it.
    base: str
    # The served type, or the one that the extension names.
    hint: str | None = None
    charset: str | None = None
    link_context: str | None = None
    # Keeps its blank nodes apart from those of other pages.
    number: int
    # The link that led here, when this belongs to a dataset or a catalogue that the source only links to.
    described_at: str | None = None
    # A portal sent it to us, so `base` is that of its source and says nothing of its kind.
    is_pushed: bool = False
    # With fewer statements than this the page was cut, and nothing of it is kept.
    expected_statements: int = 0
    limits: SourceLimits
    # What the earlier pages have used of the limits.
    bytes_before: int
    distributions_before: int


class PageSummary(Struct, kw_only=True):
    next_pages: list[str] = field(default_factory=list)
    # How many items all pages together are said to hold, and whether the protocol lets that be an estimate.
    total: int | None = None
    total_is_estimate: bool = False
    # How many of them come before this page. None when there are some, and the page does not say how many.
    items_before: int | None = 0
    # In a CSW's answer, the position of its last record.
    csw_position: int = 0
    # It names a dataset or a URL. Two pages that name the same ones have the same digest.
    has_content: bool = False
    digest: int = 0
    has_blank_nodes: bool = False
    # Every statement that was parsed, kept or not.
    statements: int = 0
    distributions: int = 0
    unpacked_bytes: int = 0
    records_without_rdf: int = 0
    warnings: tuple[Notice, ...] = ()


class PageContent(NamedTuple):
    """A page after decompression, or one member of an archive."""

    page: SourcePage
    # The member's name, inside an archive.
    name: str | None
    # The served type, or the one that its extension names.
    hint: str | None
    # Its first few kilobytes, without a byte order mark and leading blanks.
    start: bytes
    chunks: Iterator[bytes]
    # The same bytes once more, for a second parser.
    reopen: Callable[[], Iterator[bytes]]
    contexts: Contexts
