"""What a kind of source must provide, and what it is given."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from disthealth_catalog.pages import SourcePage
from disthealth_catalog.statements import Statements
from disthealth_core.content.rdf.reading import Contexts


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


class SourceKind(Protocol):
    """A module with these two functions. Both run in the parser's process, which makes no requests."""

    def recognises(self, content: PageContent) -> bool: ...

    def read(self, content: PageContent, statements: Statements) -> None:
        """Add what the page declares to `statements`, and note its next pages and total in their `summary`.

        Raises NotJudgedError, with the cause and the place, for a page that cannot be read.
        """
