"""Which distributions, and which of their changes, somebody means.

Each filter is declared here once. It is then a parameter of every list in the HTTP API and, with `option`, an option
of `status` and `report`. The rollup's `selection.py` has its SQL.
"""

from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from disthealth.documents import Change, Dataset, Label, Outcome, Update
from disthealth.rule import State, Value
from disthealth_core.secrets import masked
from disthealth_core.settings import option
from disthealth_core.urls import URL_CHARS, host_of, normal_url, url_key

Q = TypeVar("Q", bound="Scope")
Text = Annotated[str, Meta(min_length=1, max_length=URL_CHARS)]
Words = Annotated[str, Meta(max_length=500)]
ChangeState = Literal["usable", "unusable", "unknown", "withdrawn"]
EventKind = Literal["usability", "update"]
EventKinds = Annotated[
    tuple[EventKind, ...], Meta(min_length=1, description="Changes of usability, updates of the data, or both.")
]
Urls = Annotated[
    Text | Annotated[tuple[Text, ...], Meta(min_length=1, max_length=1000)] | None,
    Meta(description="The distribution's URL, or several."),
]

_ByDataset = Annotated[Text | None, option("A dataset that declares it, by its IRI or its `key`.", metavar="IRI")]
_ByPublisher = Annotated[Text | None, option("A publisher, by its IRI or its exact name.")]
# The first flag gives the variable, and DISTHEALTH_HOST is the address that the gateway listens on.
_ByHost = Annotated[Text | None, option("A host, with its port if it has one.", "--on-host", "--host", metavar="HOST")]


class Scope(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What they are and whose. All given filters must hold."""

    url: Annotated[Text | None, Meta(description="The distribution's URL, with or without percent-encoding.")] = None
    format: Annotated[Text | None, option("A format, such as text/csv.", "--media-type")] = None
    dataset: _ByDataset = None
    publisher: _ByPublisher = None
    host: _ByHost = None
    source: Annotated[Text | None, option("A source that declares it, as `sources` names it.")] = None
    high_value: Annotated[
        bool | None,
        option("Whether it belongs to one of the EU's high-value datasets.", "--high-value/--not-high-value"),
    ] = None
    q: Annotated[
        Words | None,
        option(
            "Words that must all stand in its URL or titles, or in a dataset's IRI or publisher. "
            "Case and accents do not matter, and quotes hold a phrase together.",
            "--search",
        ),
    ] = None

    def asking(self, query: type[Q], **more: Any) -> Q:
        """A query with these filters, such as `filters.asking(Search, limit=10)`."""
        return query(**{name: getattr(self, name, None) for name in Filters.__struct_fields__} | more)


class Filters(Scope, frozen=True, kw_only=True):
    """And how they are doing."""

    state: Annotated[State | None, option("Whether it can be used.")] = None
    label: Annotated[Label | None, option("The state in one word for people.")] = None
    outcome: Annotated[Outcome | None, option("How the latest probe ended.", metavar="OUTCOME")] = None
    problem: Annotated[Text | None, option("Why it is unusable, such as not-found or parse-error.")] = None
    warning: Annotated[Text | None, option("The code of a warning that it has, such as overdue.")] = None
    failing: Annotated[
        bool | None, option("Whether its probes fail while it is still within grace.", "--failing/--not-failing")
    ] = None


class Selection(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a subscriber wants. All given filters must hold."""

    events: EventKinds = ("usability",)
    url: Urls = None
    state: Annotated[ChangeState | None, Meta(description="The state that a change leads to.")] = None
    dataset: _ByDataset = None
    publisher: _ByPublisher = None
    host: _ByHost = None

    def fits(self, published: Change | Update) -> bool:
        """Apart from its datasets, which a change does not name."""
        url, urls = published.data.url, (self.url,) if isinstance(self.url, str) else self.url
        return (
            (isinstance(published, Update) or self.state in (None, state_of(published)))
            and (urls is None or any(url_key(url) in spellings_of(one) for one in urls))
            and (self.host is None or self.host.lower() == host_of(url))
        )


def fits_dataset(wanted: Scope | Selection, dataset: Dataset, publisher_iris: Collection[str] = ()) -> bool:
    """`publisher_iris` are those that the publisher's name stood for earlier."""
    return wanted.dataset in (None, dataset_key(dataset)) and (
        wanted.publisher in (None, dataset.publisher, dataset.publisher_iri) or dataset.publisher_iri in publisher_iris
    )


def own_first(wanted: Scope | Selection, datasets: Sequence[Dataset]) -> tuple[Dataset, ...]:
    """Of the datasets that share a URL, whoever asks about a dataset or a publisher sees theirs first."""
    return tuple(sorted(datasets, key=lambda dataset: not fits_dataset(wanted, dataset)))


def dataset_key(dataset: Dataset) -> str | None:
    """One with neither an IRI nor a title cannot be told from others."""
    return dataset.iri or (dataset.title and f"{dataset.title}\n{dataset.publisher_iri or dataset.publisher or ''}")


def dataset_tag(dataset: Dataset) -> str:
    """Tells apart the datasets that share a distribution, and the publishers that share a dataset."""
    name = f"{dataset_key(dataset)}\n{dataset.publisher_iri or dataset.publisher}"
    return sha256(name.encode(errors="replace")).hexdigest()[:8]


def state_of(change: Change) -> ChangeState:
    return change.data.current.state if change.data.current else "withdrawn"


def spellings_of(url: str) -> set[str]:
    """The keys that a distribution at this URL may be found under. A private catalogue's has its secrets masked."""
    normal = normal_url(url)
    return {url_key(normal), url_key(masked(normal))}
