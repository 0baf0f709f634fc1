"""The kinds of source. To add one, write a module as `SourceKind` describes, and list it here.

A SPARQL endpoint is the one kind that the user has to name, since it is queried and not fetched: see `endpoint`.
"""

from typing import Protocol

from disthealth_catalog.pages import PageContent
from disthealth_catalog.sources import ckan, csw, oai_pmh, rdf, web_page
from disthealth_catalog.statements import Statements


class SourceKind(Protocol):
    """A module with these two functions. Both run in the parser's process, which makes no requests."""

    def recognises(self, content: PageContent) -> bool: ...

    def read(self, content: PageContent, statements: Statements) -> None:
        """Add what the page declares to `statements`, and note its next pages and total in their `summary`.

        Raises NotJudgedError, with the cause and the place, for a page that cannot be read.
        """


# The first that recognises a page reads it. The bytes decide, since servers call a catalogue anything.
KINDS: tuple[SourceKind, ...] = (ckan, oai_pmh, csw, web_page, rdf)


def first_url(url: str) -> str:
    """The URL to start at, with the parameters that make paging safe where the URL gives its kind away."""
    return ckan.first_url(url)
