"""The terms that a catalogue is read for. All other statements are dropped as they are parsed."""

import re
from typing import get_args

from msgspec import Struct

from disthealth_core.messages.declarations import Property

_NAMESPACES = {
    "cr": ("http://mlcommons.org/croissant/",),
    "dcat": ("http://www.w3.org/ns/dcat#", "https://www.w3.org/ns/dcat#"),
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
PUBLISHER = ("dct:publisher", "schema:publisher", "dct:creator", "schema:creator")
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
CONTACT = ("dcat:contactPoint", "schema:contactPoint")
EMAIL = ("vcard:hasEmail", "vcard:email", "schema:email", "foaf:mbox")
EMAIL_VALUE = ("vcard:hasValue", "rdf:value")
# Not terms, but the parser's notes on a node: that it has distributions, that it lists datasets, that it is a
# catalogue, a URL's property that was given with no value, and a property that looks like a misspelling of one.
HAS_DISTRIBUTIONS, HAS_MEMBERS, IS_CATALOGUE = "has-distributions", "has-members", "is-catalogue"
EMPTY_URL, MISSPELT_URL = "empty-url", "misspelt-url"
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
    *SUBCATALOGUE,
)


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


def best_text(node: Node, names: tuple[str, ...]) -> str | None:
    """English, else text without a language, else the first in order: the same choice on every reading."""
    for name in names:
        if texts := [term for term in node.get(name, ()) if isinstance(term, Text) and term.value.strip()]:
            return min(texts, key=lambda text: (text.language[:2] != "en", text.language, text.value)).value
    return None
