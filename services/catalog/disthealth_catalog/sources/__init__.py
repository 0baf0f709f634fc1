"""The kinds of source. To add one, write a module as `kind.SourceKind` describes, and list it here.

A SPARQL endpoint is the one kind that the user has to name, since it is queried and not fetched: see `endpoint`.
"""

from disthealth_catalog.sources import ckan, csw, oai_pmh, rdf, web_page
from disthealth_catalog.sources.kind import SourceKind

# The first that recognises a page reads it. The bytes decide, since servers call a catalogue anything.
KINDS: tuple[SourceKind, ...] = (ckan, oai_pmh, csw, web_page, rdf)


def first_url(url: str) -> str:
    """The URL to start at, with the parameters that make paging safe where the URL gives its kind away."""
    return ckan.first_url(url)
