"""How a spelling is looked up in a table of formats. Ids depend on these steps, so they must not change."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple
from urllib.parse import unquote

from disthealth.documents import Compression
from disthealth.verdicts import RDF_TYPES

SPARQL_JSON = "application/sparql-results+json"
SPARQL_XML = "application/sparql-results+xml"
SPARQL_TYPES = frozenset({"application/sparql-query", SPARQL_JSON, SPARQL_XML})

_REGISTRY = re.compile(
    r"https?://(?:www\.)?(?:iana\.org/assignments/media-types/(?:media-types\.xhtml#)?"
    r"|w3\.org/ns/(?:formats|iana/media-types)/"
    r"|publications\.europa\.eu/(?:resource|mdr/resource)/authority/file-type/"
    r"|inspire\.ec\.europa\.eu/media-types/|purl\.org/net/mediatypes/|w3id\.org/spar/mediatype/)([^#]+)"
)
_MEDIA_TYPE = re.compile(
    r"(?:application|audio|font|image|message|model|multipart|text|video)/[\w.+-]{1,127}", re.ASCII
)
_COMPRESSED = re.compile(r"(.+?)[\s+._(-]+(gzip|gz|zip|bzip2|bz2|xz|zstd|zst)\)?")


class Format(NamedTuple):
    """What the contents are, and how they are packed. An archive type names only the latter."""

    media_type: str | None = None
    compression: Compression | None = None

    def __str__(self) -> str:
        return "+".join(part for part in self if part)


def read_spelling(spelling: str, known: Mapping[str, Format]) -> Format | None:
    name = bare_name(spelling)
    if found := known.get(name) or known.get(re.sub("[^a-z0-9]", "", name)):
        return found
    if packed := _COMPRESSED.fullmatch(name):
        contents = read_spelling(packed[1], known)
        return contents and Format(contents.media_type, known[packed[2]].compression)
    return Format(name) if _MEDIA_TYPE.fullmatch(name) and not probably_meant(name) else None


def bare_name(spelling: str) -> str:
    """In lower case, without a registry's namespace and without parameters."""
    name = spelling.strip().lower()[:300]
    if registered := _REGISTRY.match(name):
        name = unquote(registered[1]).rstrip("/")
    return re.split("[;,]", name)[0].strip(" \"'")


def probably_meant(spelling: str) -> str | None:
    """The RDF or SPARQL type that this is a slip of the pen for."""
    name, known = spelling.lower(), sorted(RDF_TYPES | SPARQL_TYPES)
    # A lower cutoff would catch two swapped letters too, but take application/trix for a slip.
    close = get_close_matches(name, known, n=1, cutoff=0.95) or [one for one in known if sorted(one) == sorted(name)]
    return close[0] if close else None
