"""What a catalogue says about a distribution, and how several such statements become one."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from disthealth.documents import Compression, Dataset, Kind, Notice, Time
from disthealth.rule import Value
from disthealth.verdicts import RDF_TYPES
from disthealth_core.formats import ANY_RDF, format_of_file
from disthealth_core.urls import distribution_id

Property = Literal[
    "dcat:downloadURL",
    "dcat:accessURL",
    "dcat:endpointURL",
    "schema:contentUrl",
    "void:dataDump",
    "void:sparqlEndpoint",
]
_MOST_IRIS = MOST_TITLES = 100
UNKNOWN_FORMAT = "unknown-format"
T = TypeVar("T")


class Declaration(Value, frozen=True, kw_only=True):
    source: str
    url: str
    kind: Kind
    media_type: str | None = None
    # Each is accepted. None stands for a declaration without compression.
    compressions: tuple[Compression | None, ...] = (None,)
    modified: Time | None = None
    size: int | None = None
    # The property that gave the URL, so that a remedy speaks the publisher's vocabulary.
    via: Property = "dcat:downloadURL"
    # An accessURL beside a downloadURL: a web page there is no fault.
    landing: bool = False
    # The URL held a password. It is kept apart, since declarations are logged and served.
    has_login: bool = False
    datasets: tuple[Dataset, ...] = ()
    warnings: tuple[Notice, ...] = ()
    # The media type of a spelling that format 1 did not know. It is kept out of `media_type`, which is part of the id.
    format: str | None = None
    # The IRIs of the nodes that declare it.
    iris: tuple[str, ...] = ()
    # As "sha256:hex", with an algorithm's name in hashlib.
    checksum: str | None = None
    # Its access rights are not public, so a 401 or 403 is as declared.
    restricted: bool = False
    # A data service's dcat:endpointDescription.
    description_url: str | None = None
    # The linked descriptions that declare it, when the source itself only links to its dataset.
    described_at: tuple[str, ...] = ()
    title: str | None = None
    # Its titles and those of its datasets in other languages, for searching.
    other_titles: tuple[str, ...] = ()
    # The latest date that its datasets declare. An export that is made on request has no date of its own.
    dataset_modified: Time | None = None
    # When the keys in `url` are masked: the id of the URL as it was declared. That URL is kept apart, like a login.
    keyed_id: str | None = None
    # The id of the distribution whose place it took in this source, under another URL.
    succeeds: str | None = None

    @property
    def declared_type(self) -> str | None:
        """None for a mistyped media type, which stays in the id: the file is judged by what it turns out to be."""
        is_mistyped = self.warnings and any(one.code == UNKNOWN_FORMAT for one in self.warnings)
        return self.format or (None if is_mistyped else self.media_type)

    @property
    def id(self) -> str:
        return self.keyed_id or distribution_id(self.url, self.media_type, self.kind)

    @property
    def compression(self) -> Compression | None:
        return next(filter(None, self.compressions), None)


class Mention(NamedTuple):
    """Where a description gives a URL. Nodes are IRIs, or blank nodes that start with "_:"."""

    node: str
    # The IRI of the property.
    property: str
    datasets: tuple[str, ...]


def kind_of_file(url: str, media_type: str | None) -> Kind:
    return "rdf" if media_type == ANY_RDF or (media_type or format_of_file(url).media_type) in RDF_TYPES else "other"


def merged(declarations: Sequence[Declaration]) -> Declaration:
    """One distribution, declared one or more times: the latest date wins, with the size declared beside it."""
    if len(declarations) == 1:
        return declarations[0]
    latest = max(declarations, key=lambda one: (one.modified is not None, one.modified, one.size or 0))
    # Declarations that disagree on the format or the checksum hold the file to none.
    known_format = _agreed(one.format for one in declarations)
    title = next((one.title for one in declarations if one.title), None)
    titles = _distinct((*filter(None, [one.title]), *one.other_titles) for one in declarations)
    return replace(
        latest,
        format=known_format,
        kind=next(one.kind for one in declarations if one.format == known_format) if known_format else latest.kind,
        checksum=_agreed(one.checksum for one in declarations),
        iris=_distinct(one.iris for one in declarations)[:_MOST_IRIS],
        restricted=all(one.restricted for one in declarations),
        description_url=min(filter(None, (one.description_url for one in declarations)), default=None),
        described_at=_distinct(one.described_at for one in declarations)[:_MOST_IRIS],
        compressions=_distinct(one.compressions for one in declarations),
        landing=all(one.landing for one in declarations),
        title=title,
        other_titles=tuple(one for one in titles if one != title)[:MOST_TITLES],
        dataset_modified=max(filter(None, (one.dataset_modified for one in declarations)), default=None),
        has_login=any(one.has_login for one in declarations),
        datasets=_distinct(one.datasets for one in declarations),
        warnings=_distinct(one.warnings for one in declarations)[:10],
    )


def _agreed(values: Iterable[str | None]) -> str | None:
    given = set(filter(None, values))
    return given.pop() if len(given) == 1 else None


def _distinct(groups: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))
