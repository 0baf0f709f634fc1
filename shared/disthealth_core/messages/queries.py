"""What the rollup can be asked over request and reply, and its answers."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta

from disthealth.documents import Label, Outcome, Status, Summary, Time
from disthealth.rule import State, Value
from disthealth_core.messages.declarations import Declaration

MAX_PAGE = 1000
T = TypeVar("T")


class _Query(Value, frozen=True, kw_only=True, tag_field="query"):
    # The answer must reflect the log up to this position.
    at_least: int = 0


class Search(_Query, frozen=True, kw_only=True, tag="search"):
    """Answered with a `Page[Status]` in URL order. All given filters must hold."""

    id: str | None = None
    url: str | None = None
    state: State | None = None
    label: Label | None = None
    outcome: Outcome | None = None
    problem: str | None = None
    dataset: str | None = None
    publisher: str | None = None
    host: str | None = None
    # Words that must all stand in the URL, or a dataset's IRI, title or publisher.
    q: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    cursor: str | None = None


class Declared(_Query, frozen=True, kw_only=True, tag="declared"):
    """Answered with a `Page[Declaration]`: what the log holds for one source."""

    source: str
    cursor: str | None = None


class Summarise(_Query, frozen=True, kw_only=True, tag="summarise"):
    """Answered with an `Overview`."""


Query = Search | Declared | Summarise


class Page(Value, Generic[T], frozen=True, kw_only=True, omit_defaults=False):
    """A page may be short, even empty, and still have a `next`. `total` is given when it is cheap to know."""

    items: list[T]
    next: str | None = None
    total: int | None = None


StatusPage = Page[Status]
DeclarationPage = Page[Declaration]


class TrendPoint(Value, frozen=True, kw_only=True):
    """Probed distributions by label, at the end of the hour that starts at `time`."""

    time: Time
    labels: dict[str, int]


class ProbeTimes(Value, frozen=True, kw_only=True):
    """The probes that the answering rollup has read since it started: `counts[i]` took at most `bounds_s[i]`."""

    bounds_s: tuple[float, ...]
    counts: tuple[int, ...]
    total: int
    sum_s: float


class Overview(Value, frozen=True, kw_only=True):
    summary: Summary
    trend: tuple[TrendPoint, ...]
    probe_times: ProbeTimes
    # The last event read, and the last change that it led to.
    position: int
    sequence: int


class BadQueryError(ValueError):
    """The rollup refused a query, such as one with a cursor that it never gave."""
