"""References between URLs, which strangers write in every way."""

import re
from urllib.parse import quote, urljoin

from pyoxigraph import NamedNode

from disthealth_core.content.rdf.reading import ANY_BASE
from disthealth_core.urls import STRAY_LOGIN

HAS_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")


def joined(base: str, reference: str) -> str:
    """An absolute reference stays exactly as it was written."""
    reference = reference.strip()
    if "@" in reference and not reference.startswith("//") and STRAY_LOGIN.search(reference):
        # A mistyped URL. Resolved, its password would pass for a path and be shown.
        return reference
    try:
        return reference if HAS_SCHEME.match(reference) else urljoin(base, reference)
    except ValueError:
        return reference


def as_iri(url: str) -> str:
    """The parser wants a valid IRI for a base, and real URLs have brackets and blanks in their queries."""
    for candidate in (url, quote(url, "%/:?#@!$&'()*+,;=~")):
        try:
            return NamedNode(candidate).value
        except ValueError:
            continue
    return ANY_BASE
