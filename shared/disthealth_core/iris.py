"""URLs as IRIs, for RDF that we read or write."""

from contextlib import suppress
from urllib.parse import quote

from pyoxigraph import NamedNode


def as_iri(url: str) -> str | None:
    """A valid IRI for a URL, if there is one. Real URLs have brackets and blanks in their queries."""
    for candidate in (url, quote(url, "%/:?#@!$&'()*+,;=~", errors="replace")):
        with suppress(ValueError):
            return NamedNode(candidate).value
    return None
