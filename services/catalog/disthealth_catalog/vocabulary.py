"""The terms that a catalogue is read for. All other statements are dropped as they are parsed."""

import re
from functools import lru_cache
from typing import get_args

from msgspec import Struct

from disthealth_core.messages.declarations import Property

_NAMESPACES = {
    "cr": ("http://mlcommons.org/croissant/",),
    "dcat": ("http://www.w3.org/ns/dcat#", "https://www.w3.org/ns/dcat#"),
    "dcatap": ("http://data.europa.eu/r5r/",),
    "dct": ("http://purl.org/dc/terms/", "http://purl.org/dc/elements/1.1/"),
    "foaf": ("http://xmlns.com/foaf/0.1/",),
    "hydra": ("http://www.w3.org/ns/hydra/core#",),
    "rdf": ("http://www.w3.org/1999/02/22-rdf-syntax-ns#",),
    "rdfs": ("http://www.w3.org/2000/01/rdf-schema#",),
    "schema": ("http://schema.org/", "https://schema.org/"),
    "skos": ("http://www.w3.org/2004/02/skos/core#",),
    "spdx": ("http://spdx.org/rdf/terms#",),
    "vcard": ("http://www.w3.org/2006/vcard/ns#",),
    "void": ("http://rdfs.org/ns/void#",),
}

TYPE = "rdf:type"
DISTRIBUTION = ("dcat:distribution", "schema:distribution")
URLS: tuple[Property, ...] = get_args(Property)
# In order of precedence.
MEDIA_TYPE = ("dcat:mediaType", "schema:encodingFormat", "dct:format", "void:feature")
COMPRESSION = ("dcat:compressFormat", "dcat:packageFormat")
PROTOCOL = ("dct:conformsTo", "schema:usageInfo")
MODIFIED = ("dct:modified", "schema:dateModified")
SIZE = ("dcat:byteSize", "schema:contentSize")
TITLE = ("dct:title", "schema:name", "rdfs:label", "foaf:name")
PUBLISHER, CREATOR = ("dct:publisher", "schema:publisher"), ("dct:creator", "schema:creator")
NAME = ("foaf:name", "schema:name", "skos:prefLabel", "rdfs:label", "vcard:fn", "dct:title")
VALUE = ("rdf:value", "rdfs:label", "skos:prefLabel", "skos:notation", "dct:identifier", "schema:name")
SERVES, SERVICE, IDENTIFIER = "dcat:servesDataset", "dcat:accessService", "dct:identifier"
MEMBER = ("dcat:dataset", "schema:dataset")
# A catalogue's other catalogues. The last two also name parts of other things.
SUBCATALOGUE = ("dcat:catalog", "dct:hasPart", "schema:hasPart")
# What else a paged catalogue may count among its items.
ITEM = ("hydra:member", "dcat:service")
NEXT_PAGE = ("hydra:next", "hydra:nextPage")
PREVIOUS_PAGE = ("hydra:previous", "hydra:previousPage")
TOTAL = "hydra:totalItems"
# The only URL that CKAN gives a DataDownload.
PLAIN_URL = "schema:url"
CONTAINED_IN = ("schema:containedIn", "cr:containedIn")
ENDPOINT_DESCRIPTION = "dcat:endpointDescription"
ACCESS_RIGHTS = "dct:accessRights"
CHECKSUM, CHECKSUM_VALUE, ALGORITHM, SHA256 = "spdx:checksum", "spdx:checksumValue", "spdx:algorithm", "schema:sha256"
FREQUENCY, HVD_CATEGORY = "dct:accrualPeriodicity", "dcatap:hvdCategory"
CONTACT = ("dcat:contactPoint", "schema:contactPoint")
EMAIL = ("vcard:hasEmail", "vcard:email", "schema:email", "foaf:mbox")
EMAIL_VALUE = ("vcard:hasValue", "rdf:value")
# Not terms, but the parser's notes on a node: that it has distributions, that it lists datasets, that it is a
# catalogue, a URL's property that was given with no value, and a property that looks like a misspelling of one.
HAS_DISTRIBUTIONS, HAS_MEMBERS, IS_CATALOGUE = "has-distributions", "has-members", "is-catalogue"
EMPTY_URL, MISSPELT_URL = "empty-url", "misspelt-url"
# Further notes: a URL that the publisher withholds, and a format that goes before the media type in the id.
REDACTED_URL, OVERRIDING_FORMAT = "redacted-url", "overriding-format"
# What data.json puts in the place of a value, or of a part of one, that is exempt from disclosure.
REDACTED = "[[REDACTED"
# Stands for an IRI that was written as "", which a parser would resolve to the page's own address.
EMPTY_IRI = "urn:x-disthealth:empty"
DATASET_CLASSES = ("dcat:Dataset", "dcat:DatasetSeries", "schema:Dataset", "void:Dataset", "void:Linkset")


def iris(*names: str) -> dict[str, str]:
    """Each spelling of these terms, with the short name that the code uses."""
    parts = (name.split(":") for name in names)
    return {namespace + local: f"{prefix}:{local}" for prefix, local in parts for namespace in _NAMESPACES[prefix]}


CATALOGUE_CLASSES = iris("dcat:Catalog", "schema:DataCatalog")
CLASSES = iris(*DATASET_CLASSES) | CATALOGUE_CLASSES
PROPERTIES = iris(
    *(TYPE, *DISTRIBUTION, *URLS, *MEDIA_TYPE, *COMPRESSION, *PROTOCOL, *MODIFIED, *SIZE, *TITLE, *PUBLISHER),
    *(*NAME, *VALUE, SERVES, SERVICE, *MEMBER, *ITEM, *NEXT_PAGE, *PREVIOUS_PAGE, TOTAL, PLAIN_URL, *CONTAINED_IN),
    *(ENDPOINT_DESCRIPTION, ACCESS_RIGHTS, CHECKSUM, CHECKSUM_VALUE, ALGORITHM, SHA256, *CONTACT, *EMAIL, *EMAIL_VALUE),
    *(*SUBCATALOGUE, *CREATOR, FREQUENCY, HVD_CATEGORY),
)
# A key that a JSON-LD context does not map, as our small one for data.json does not, comes as it was written.
PROPERTIES["accrualPeriodicity"] = FREQUENCY


class Text(Struct, frozen=True, array_like=True, gc=False):
    """A literal. An IRI is a plain string, and so is a blank node, which starts with "_:"."""

    value: str
    language: str = ""


Term = str | Text
# What is said about one subject, by the short name of each property.
Node = dict[str, list[Term]]


def values(node: Node, names: tuple[str, ...]) -> list[Term]:
    found: list[Term] = []
    for name in names:
        if name in node:
            found += node[name]
    return found


def text_of(term: Term) -> str:
    return term if isinstance(term, str) else term.value


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*[0-9]{1,15}\s*", text) else None


def is_blank(term: Term) -> bool:
    return isinstance(term, str) and term.startswith("_:")


def best_text(node: Node, names: tuple[str, ...], languages: tuple[str, ...] = ()) -> str | None:
    return next(iter(texts_by_preference(node, names, languages)), None)


def texts_by_preference(node: Node, names: tuple[str, ...], languages: tuple[str, ...]) -> list[str]:
    """The texts of the first of these properties that has any. The order is the same on every reading."""
    for name in names:
        if name in node and (texts := [term for term in node[name] if type(term) is Text and term.value.strip()]):
            if len(texts) > 1:
                texts.sort(key=lambda text: (language_rank(text.language, languages), text.value))
            return [text.value for text in texts]
    return []


@lru_cache(maxsize=1024)
def language_rank(tag: str, languages: tuple[str, ...]) -> tuple[int, bool, bool, str]:
    """Those that were asked for; an original before a translation, such as en-t-nl; English; text without a tag."""
    own, is_translation, _ = tag.lower().partition("-t-")
    asked = (rank for rank, wanted in enumerate(languages) if f"{own}-".startswith(f"{wanted}-"))
    return next(asked, len(languages)), bool(is_translation), own.partition("-")[0] != "en", own
