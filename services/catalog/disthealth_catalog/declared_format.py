"""The format that a distribution declares, from whichever properties and spellings it uses.

It is worked out twice: with the spellings of 1.0.0 for the media type, which is part of the id, and with all that we
know now for the format that the file is judged as.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from disthealth.documents import Compression, Notice
from disthealth.verdicts import RDF_TYPES
from disthealth_catalog import vocabulary
from disthealth_catalog.spool import Graph
from disthealth_catalog.vocabulary import Node, Term, is_blank, text_of, values
from disthealth_core.formats import (
    ANY_RDF,
    BASES,
    BINARY,
    CSV,
    JSON,
    KNOWN_TYPES,
    MAP_SERVICES,
    SPARQL_TYPES,
    TEXT,
    XML,
    ZIP,
    Format,
    format_named,
    format_of_file,
)
from disthealth_core.formats.identity import identifying_format
from disthealth_core.formats.spellings import bare_name, probably_meant
from disthealth_core.messages.declarations import UNKNOWN_FORMAT
from disthealth_core.text import tidy

_EU_FILE_TYPE = re.compile(r"(?:publications|op)\.europa\.eu/(?:mdr/)?(?:resource/)?authority/file-type/")
_PROPERTIES = (*vocabulary.MEDIA_TYPE, *vocabulary.COMPRESSION, vocabulary.OVERRIDING_FORMAT)
# The registered types that are one letter from a type that we know, or that share its name.
_NO_TYPING_ERRORS = re.compile(
    r"application/(?:aml|atf|fdf|marc|pdx|rtx|td\+json|vnd\.sar|vnd\.shx|x-cdf)|image/(?:apng|jp[hmx])|(?:audio|model|video)/.*"
)
# For each of _PROPERTIES that is given, and each of its values: the value's text, then those of its labels.
_Spellings = tuple[tuple[str, tuple[tuple[str, ...], ...]], ...]


class DeclaredFormat(NamedTuple):
    # As 1.0.0 read them, and as we read them now.
    identifying_types: tuple[str, ...] = ()
    media_types: tuple[str, ...] = ()
    # A map service, named by any of the properties. Its mediaType is only that of its answers.
    service: str | None = None
    # What the source knows the file to be, whatever its media type says.
    overriding: Format | None = None
    compression: Compression | None = None
    warnings: tuple[Notice, ...] = ()
    # VoID lists the formats of a whole dataset, not of each dump.
    is_shared: bool = False
    is_sparql: bool = False


class HeldTo(NamedTuple):
    """The `media_type`, `format` and `warnings` of a Declaration."""

    media_type: str | None = None
    format: str | None = None
    warnings: tuple[Notice, ...] = ()


class DeclaredFormats:
    """A catalogue has few spellings and repeats them endlessly, so each combination is worked out once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known = lru_cache(4096)(self._of_terms)

    def of(self, node: Node) -> DeclaredFormat:
        return self._known(*[(name, *node[name]) for name in _PROPERTIES if name in node])

    def _of_terms(self, *given: tuple[str, *tuple[Term, ...]]) -> DeclaredFormat:
        return _declared(tuple((name, tuple(_texts(self._graph, term) for term in terms)) for name, *terms in given))


def types_for(url: str, declared: DeclaredFormat) -> list[HeldTo]:
    """The types to check a URL as. Of several, we hold it only to those that it is sure to be meant for."""
    # The URL matters only when there is a choice.
    return _types_for(url if declared.identifying_types[1:] or declared.media_types[1:] else "", declared)


@lru_cache(maxsize=1024)
def _types_for(url: str, declared: DeclaredFormat) -> list[HeldTo]:
    identifying, warnings = _chosen(url, declared.identifying_types, declared)
    if identifying:
        return [_held_to(one, declared) for one in identifying]
    if declared.service or declared.identifying_types:
        return [HeldTo(None, declared.service, () if declared.service else warnings)]
    media_types, warnings = _chosen(url, declared.media_types, declared)
    known = _overridden(media_types[0] if len(media_types) == 1 else None, declared.overriding)
    return [HeldTo(None, known, warnings or declared.warnings)]


def mistyped(media_type: str | None) -> tuple[Notice, ...]:
    """A warning for such a type as text/cvs. We do not know every registered type, so most others are believed."""
    if media_type is None or media_type in KNOWN_TYPES or format_named(media_type) != Format(media_type):
        return ()
    return () if _NO_TYPING_ERRORS.fullmatch(media_type) or not _nearest(media_type) else (_unknown(media_type),)


def map_service(node: Node, declared: DeclaredFormat) -> str | None:
    """What a data service is, by its format or by the standard that it conforms to."""
    named = (format_named(text_of(term)) for term in values(node, vocabulary.PROTOCOL))
    services = {found.media_type for found in named if found and found.media_type in MAP_SERVICES}
    return declared.service or (services.pop() if len(services) == 1 else None)


def _held_to(identifying: str, declared: DeclaredFormat) -> HeldTo:
    known = declared.service or _overridden((format_named(identifying) or Format()).media_type, declared.overriding)
    return HeldTo(identifying, known) if known != identifying else HeldTo(identifying, None, mistyped(identifying))


def _overridden(media_type: str | None, overriding: Format | None) -> str | None:
    if overriding is None or overriding.media_type in SPARQL_TYPES:
        return media_type
    if overriding.media_type is None:
        # It is an archive now, and nothing says what is in it.
        return BINARY if overriding.compression and media_type else media_type
    general = (BASES.get(media_type or ""), *((ANY_RDF, JSON, XML, TEXT) if media_type in RDF_TYPES else ()))
    return media_type if overriding.media_type in general else overriding.media_type


def _chosen(
    url: str, media_types: tuple[str, ...], declared: DeclaredFormat
) -> tuple[tuple[str, ...], tuple[Notice, ...]]:
    if len(media_types) <= 1:
        return media_types, ()
    if (named := format_of_file(url).media_type) and named in media_types:
        return (named,), ()
    if RDF_TYPES.issuperset(media_types):
        return () if declared.is_shared else media_types, ()
    message = f"Several formats are declared for one URL ({', '.join(media_types[:5])}), so it is held to none."
    return (), (Notice(code="several-formats", message=message),)


def _texts(graph: Graph, term: Term) -> tuple[str, ...]:
    own = () if is_blank(term) else (text_of(term),)
    if own and identifying_format(own[0]):
        return own
    return *own, *map(text_of, values(graph.node(term), vocabulary.VALUE))


@lru_cache(maxsize=4096)
def _declared(spellings: _Spellings) -> DeclaredFormat:
    identifying, old_compression, is_shared = _first_types(spellings, identifying_format)
    media_types, compression, _ = _first_types(spellings, format_named)
    given = [texts for name, terms in spellings if name in vocabulary.MEDIA_TYPE for texts in terms]
    named = [_first_known(texts, format_named) for texts in given]
    services = {found.media_type for found in named if found and found.media_type in MAP_SERVICES}
    unknown = sorted(texts[0].strip() for texts, found in zip(given, named, strict=True) if texts and found is None)
    unknown = [one for one in unknown if one and vocabulary.REDACTED not in one]
    overriding = next(
        (_first_known(terms[0], format_named) for name, terms in spellings if name == vocabulary.OVERRIDING_FORMAT),
        None,
    )
    return DeclaredFormat(
        identifying_types=identifying,
        media_types=tuple(one for one in media_types if one != ANY_RDF) or media_types,
        service=services.pop() if len(services) == 1 else None,
        overriding=overriding,
        compression=old_compression or compression or (overriding.compression if overriding else None),
        warnings=() if media_types else tuple(map(_unknown, unknown))[:3],
        is_shared=is_shared,
        is_sparql=not SPARQL_TYPES.isdisjoint(identifying),
    )


def _first_types(
    spellings: _Spellings, read: Callable[[str], Format | None]
) -> tuple[tuple[str, ...], Compression | None, bool]:
    """The types of the first property that names any, the compression, and whether that property is VoID's."""
    found = {name: list(filter(None, (_first_known(texts, read) for texts in terms))) for name, terms in spellings}
    packed = (one.compression for name in vocabulary.COMPRESSION for one in found.get(name, ()))
    compression = next(filter(None, packed), None)
    for name in vocabulary.MEDIA_TYPE:
        named = found.get(name, ())
        # An archive type says how it is packed. A later property may still say what is inside.
        compression = compression or min((one.compression for one in named if one.compression), default=None)
        if media_types := sorted({one.media_type for one in named if one.media_type}):
            return tuple(media_types), compression, name == "void:feature"
    return (), compression, False


def _first_known(texts: tuple[str, ...], read: Callable[[str], Format | None]) -> Format | None:
    return next(filter(None, map(read, texts)), None)


def _unknown(spelling: str) -> Notice:
    if _EU_FILE_TYPE.search(spelling):
        code = tidy(spelling.rpartition("/")[2], 60)
        return Notice(code="not-judged", message=f"Not judged as {code}: disthealth does not know this EU file type.")
    meant = probably_meant(spelling[:100]) or _nearest(bare_name(spelling))
    advice = f"Did you mean {meant}?" if meant else "Declare a media type, such as text/csv."
    return Notice(code=UNKNOWN_FORMAT, message=f"The declared format '{tidy(spelling, 120)}' is not known. {advice}")


def _nearest(name: str) -> str | None:
    """The known type that is one typing error away, or that has this name under another type, as in text/xlsx."""
    kind, slash, subtype = name.rpartition("/")
    if slash and "." not in subtype and (named := format_named(subtype.removeprefix("x-"))) and any(named):
        return named.media_type or f"application/{named.compression}"
    known = [*sorted(KNOWN_TYPES, key=lambda one: (one != CSV, one)), ZIP]
    return next((one for one in known if _is_one_error(name, one if kind else one.partition("/")[2])), None)


def _is_one_error(typed: str, meant: str) -> bool:
    """A letter too many, too few or wrong, or two that have changed places."""
    while typed and meant and typed[0] == meant[0]:
        typed, meant = typed[1:], meant[1:]
    while typed and meant and typed[-1] == meant[-1]:
        typed, meant = typed[:-1], meant[:-1]
    return max(len(typed), len(meant)) <= 1 or (len(typed) == 2 and typed == meant[::-1])
