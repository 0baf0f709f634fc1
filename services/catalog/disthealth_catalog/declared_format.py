"""The format that a distribution declares, from whichever properties and spellings it uses."""

from typing import NamedTuple

from disthealth.documents import Compression, Notice
from disthealth.verdicts import RDF_TYPES
from disthealth_catalog import vocabulary
from disthealth_catalog.graph import Graph, Node, is_blank, text_of, values
from disthealth_catalog.vocabulary import Term
from disthealth_core.formats import SPARQL_TYPES, Format, format_of_file, probably_meant
from disthealth_core.formats.identity import identifying_format
from disthealth_core.text import tidy


class DeclaredFormat(NamedTuple):
    media_types: tuple[str, ...] = ()
    compression: Compression | None = None
    warnings: tuple[Notice, ...] = ()
    # VoID lists the formats of a whole dataset, not of each dump.
    is_shared: bool = False

    @property
    def is_sparql(self) -> bool:
        return any(media_type in SPARQL_TYPES for media_type in self.media_types)


def declared_format(graph: Graph, node: Node) -> DeclaredFormat:
    packed = (_format(graph, term) for term in values(node, vocabulary.COMPRESSION))
    compression = next((found.compression for found in packed if found and found.compression), None)
    unknown: list[str] = []
    for name in vocabulary.MEDIA_TYPE:
        if name not in node:
            continue
        found = [(term, _format(graph, term)) for term in node[name]]
        unknown += [spelling for term, known in found if known is None and (spelling := _spelling(graph, term))]
        # An archive type says how it is packed. A later property may still say what is inside.
        compression = compression or min((one.compression for _, one in found if one and one.compression), default=None)
        if media_types := sorted({one.media_type for _, one in found if one and one.media_type}):
            return DeclaredFormat(tuple(media_types), compression, is_shared=name == "void:feature")
    return DeclaredFormat((), compression, tuple(map(_unknown_spelling, sorted(unknown)[:3])))


def types_for(url: str, declared: DeclaredFormat) -> tuple[tuple[str | None, ...], tuple[Notice, ...]]:
    """The types to check a URL as. Of several, we hold it only to those that it is sure to be meant for."""
    media_types = declared.media_types
    if len(media_types) <= 1:
        return media_types or (None,), declared.warnings
    if (named := format_of_file(url).media_type) in media_types:
        return (named,), ()
    if RDF_TYPES.issuperset(media_types):
        return (None,) if declared.is_shared else media_types, ()
    message = f"Several formats are declared for one URL ({', '.join(media_types[:5])}), so it is held to none."
    return (None,), (Notice(code="several-formats", message=message),)


def _format(graph: Graph, term: Term) -> Format | None:
    if found := identifying_format(text_of(term)):
        return found
    labels = (identifying_format(text_of(label)) for label in values(graph.node(term), vocabulary.VALUE))
    return next(filter(None, labels), None)


def _spelling(graph: Graph, term: Term) -> str:
    if is_blank(term):
        return min(map(text_of, values(graph.node(term), vocabulary.VALUE)), default="")
    return text_of(term).strip()


def _unknown_spelling(spelling: str) -> Notice:
    meant = probably_meant(spelling[:100])
    advice = f"Did you mean {meant}?" if meant else "Declare a media type, such as text/csv."
    return Notice(code="unknown-format", message=f"The declared format '{tidy(spelling, 120)}' is not known. {advice}")
