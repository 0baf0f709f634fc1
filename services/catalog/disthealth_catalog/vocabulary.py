"""The terms that a catalogue is read for. All other statements are dropped as they are parsed."""

from typing import NamedTuple, get_args

from disthealth_core.messages.declarations import Property

_NAMESPACES = {
    "dcat": ("http://www.w3.org/ns/dcat#", "https://www.w3.org/ns/dcat#"),
    "dct": ("http://purl.org/dc/terms/", "http://purl.org/dc/elements/1.1/"),
    "foaf": ("http://xmlns.com/foaf/0.1/",),
    "hydra": ("http://www.w3.org/ns/hydra/core#",),
    "rdf": ("http://www.w3.org/1999/02/22-rdf-syntax-ns#",),
    "rdfs": ("http://www.w3.org/2000/01/rdf-schema#",),
    "schema": ("http://schema.org/", "https://schema.org/"),
    "skos": ("http://www.w3.org/2004/02/skos/core#",),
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
SERVES, SERVICE, MEMBER, IDENTIFIER = "dcat:servesDataset", "dcat:accessService", "dcat:dataset", "dct:identifier"
NEXT_PAGE = ("hydra:next", "hydra:nextPage")
# Not a term: the parser's note of which IRI stood for a short name.
SPELLING = "spelling"
DATASET_CLASSES = ("dcat:Dataset", "dcat:DatasetSeries", "schema:Dataset", "void:Dataset", "void:Linkset")


def iris(*names: str) -> dict[str, str]:
    """Each spelling of these terms, with the short name that the code uses."""
    parts = (name.split(":") for name in names)
    return {namespace + local: f"{prefix}:{local}" for prefix, local in parts for namespace in _NAMESPACES[prefix]}


CLASSES = iris(*DATASET_CLASSES)
PROPERTIES = iris(
    *(TYPE, *DISTRIBUTION, *URLS, *MEDIA_TYPE, *COMPRESSION, *PROTOCOL, *MODIFIED, *SIZE, *TITLE, *PUBLISHER),
    *(*NAME, *VALUE, SERVES, SERVICE, MEMBER, *NEXT_PAGE),
)


class Text(NamedTuple):
    """A literal. An IRI is a plain string, and so is a blank node, which starts with "_:"."""

    value: str
    language: str = ""


Term = str | Text
Statement = tuple[str, str, Term]
