"""What the rollup can be asked over request and reply, and its answers."""

from datetime import date
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, field

from disthealth.documents import Dataset, Kind, Label, Status, Summary, Tally, Time
from disthealth.rule import Value
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.filters import Filters, Words

MAX_PAGE = 1000
DEFAULT_PERIOD_DAYS = 30
# The rollup keeps its history for a little longer than this.
MAX_PERIOD_DAYS = 366
TREND_DAYS = 90
AVAILABILITY_DAYS = 30

T = TypeVar("T")
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE, description="The most items in a page.")]
Cursor = Annotated[str | None, Meta(description="The `next` of the page before.")]
Order = Annotated[
    Literal[
        "url",
        "-url",
        "since",
        "-since",
        "label",
        "-label",
        "title",
        "-title",
        "publisher",
        "-publisher",
        "host",
        "-host",
    ],
    Meta(description="A minus reverses the order. `label` puts the worst first, and `-since` the latest change."),
]
TallyOrder = Annotated[
    Literal[
        "name", "-name", "total", "-total", "usable", "-usable", "unusable", "-unusable", "failing", "-failing",
        "troubled", "-troubled", "share", "-share",
    ],
    Meta(description="A minus reverses the order. `share` is the part of the total that is `troubled`."),
]  # fmt: skip
Health = Literal["usable", "partly", "unusable", "unknown"]
Section = Literal["newlyBroken", "stillBroken", "failing", "mended", "lostData", "overdue"]
NewsKind = Literal["broken", "mended", "failing", "recovered", "withdrawn"]


class Query(Filters, frozen=True, kw_only=True, tag_field="query"):
    # The answer must reflect the log up to this position.
    at_least: int = 0


class PagedQuery(Query, frozen=True, kw_only=True):
    limit: Limit = 100
    cursor: Cursor = None


class Search(PagedQuery, frozen=True, kw_only=True, tag="search"):
    """Answered with a `Page[Status]`."""

    id: str | None = None
    # Any of these.
    ids: Annotated[tuple[str, ...], Meta(max_length=MAX_PAGE)] | None = None
    urls: Annotated[tuple[str, ...], Meta(max_length=MAX_PAGE)] | None = None
    # Only those in this list of the report on the period from `start` until now.
    section: Section | None = None
    start: Time | None = None
    sort: Order = "url"


class Declared(PagedQuery, frozen=True, kw_only=True, tag="declared"):
    """Answered with a `Page[Declaration]` in URL order: what the log holds for one source."""

    source: str
    limit: Limit = MAX_PAGE


class Describe(Query, frozen=True, kw_only=True, tag="describe"):
    """Answered with a `Description`. It knows withdrawn distributions too."""

    id: str


class Summarise(Query, frozen=True, kw_only=True, tag="summarise"):
    """Answered with an `Overview`."""


class ListTallies(PagedQuery, frozen=True, kw_only=True, tag="tallies"):
    """Answered with a `Page[Tally]`: every host, publisher or format of the distributions that fit."""

    by: Literal["host", "publisher", "format"]
    name: Annotated[Words | None, Meta(description="Words that must all stand in its name or IRI.")] = None
    sort: TallyOrder = "-unusable"


class ListDatasets(PagedQuery, frozen=True, kw_only=True, tag="datasets"):
    """Answered with a `Page[DatasetHealth]` in order of title: the datasets with a distribution that fits."""

    # Any of these.
    iris: Annotated[tuple[str, ...], Meta(max_length=MAX_PAGE)] | None = None
    health: Health | None = None
    title: Words | None = None


class ListNews(PagedQuery, frozen=True, kw_only=True, tag="news"):
    """Answered with a `Page[News]`, newest first and without a total.

    A filter on the condition, such as `state`, picks the news that led to it.
    """


class ListUpdates(PagedQuery, frozen=True, kw_only=True, tag="updates"):
    """Answered with a `Page[DataUpdate]`, newest first and without a total."""

    # Of any of these distributions.
    ids: Annotated[tuple[str, ...], Meta(max_length=MAX_PAGE)] | None = None


class MeasureAvailability(Query, frozen=True, kw_only=True, tag="availability"):
    """Answered with the `Availability` of one distribution and of those that it succeeds, without counts of probes."""

    id: str


class SignCheckpoint(Query, frozen=True, kw_only=True, tag="checkpoint"):
    """Answered with a `SignedCheckpoint`."""


class TraceTrend(Query, frozen=True, kw_only=True, tag="trend"):
    """Answered with a `Trend`. Each hour counts the distributions that fitted the filters then."""


class MeasurePeriod(Query, frozen=True, kw_only=True, tag="period"):
    """Answered with the `PeriodFigures` from `start` until now."""

    start: Time


AnyQuery = (
    Search
    | Declared
    | Describe
    | Summarise
    | ListTallies
    | ListDatasets
    | ListNews
    | ListUpdates
    | TraceTrend
    | MeasurePeriod
    | MeasureAvailability
    | SignCheckpoint
)


class Page(Value, Generic[T], frozen=True, kw_only=True, omit_defaults=False):
    """A page may be short and still have a `next`. `total` counts the items of all pages."""

    items: list[T]
    next: str | None = None
    total: int | None = None


class Description(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A distribution, as it last was if it is withdrawn. `status` is null for an id that is not known."""

    status: Status | None = None
    withdrawn_at: Time | None = None
    others: Annotated[tuple[Status, ...], Meta(description="What else is monitored at the same URL.")] = ()
    # What is monitored in its place, however often the URL has changed since.
    successor: Status | None = None
    # The ids that it had under earlier URLs, latest first.
    predecessors: tuple[str, ...] = ()


class DatasetHealth(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A dataset, with counts of all its distributions."""

    key: Annotated[str, Meta(description="For the filter `dataset`: its IRI, or else its title and publisher.")]
    iri: str | None
    title: str | None
    publisher: str | None
    publisher_iri: str | None
    health: Annotated[
        Health,
        Meta(
            description="`usable` when none is unusable and one is usable, `partly` when some are unusable, "
            "`unusable` when all are, and otherwise `unknown`."
        ),
    ]
    total: int
    usable: int
    unusable: int
    failing: int
    overdue: Annotated[bool, Meta(description="None of its files has changed in the declared time.")] = False


class News(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Something that a publisher would want to hear of.

    `broken`: it became unusable, or is so for another reason. `mended`: it is no longer. `failing`: its probes began
    to fail within grace. `recovered`: they succeed again.
    """

    # The position of the event that caused it. With `id`, it names this item for good.
    position: int
    time: Time
    kind: NewsKind
    id: str
    url: str
    datasets: tuple[Dataset, ...]
    label: Label | None
    previous: Label | None
    problem: str | None = None
    message: str | None = None
    remedy: str | None = None
    grace_ends_at: Time | None = None


class DataUpdate(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The data in the distribution `id` changed. The counts are of records, or of triples for RDF."""

    sequence: int
    id: str
    url: str
    time: Time
    kind: Kind
    datasets: tuple[Dataset, ...]
    record_count: int | None
    previous_record_count: int | None
    added_columns: tuple[str, ...]
    removed_columns: tuple[str, ...]


UpdatePage = Page[DataUpdate]
StatusPage = Page[Status]
DeclarationPage = Page[Declaration]
TallyPage = Page[Tally]
DatasetPage = Page[DatasetHealth]
NewsPage = Page[News]


class TrendPoint(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Probed distributions in the hour that starts at `time`."""

    time: Time
    labels: Annotated[dict[str, int], Meta(description="By label, at the end of the hour.")]
    failing: Annotated[int, Meta(description="Those that fail within grace, at the end of the hour.")] = 0
    only_failing: Annotated[int, Meta(description="Those of them that are not invalid as well.")] = 0
    peak: Annotated[
        dict[str, int],
        Meta(description="How many were `unreachable`, `invalid` and only `failing` at the worst moment."),
    ] = field(default_factory=dict)


class Trend(Value, frozen=True, kw_only=True):
    """One point for each hour that had a change, oldest first. The counts hold until the next point."""

    items: tuple[TrendPoint, ...]


class Day(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A day in UTC. `share` is null when the distribution was not observed on it."""

    # By another name, since from Python 3.14 on the field would hide its own type.
    day: date = field(name="date")
    share: float | None
    observed: Annotated[float, Meta(description="The part of the day, so far, that the share rests on.")]
    probes: int
    failures: int


class Availability(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A probe's result counts until the next probe. Grace plays no part. Shares run from 0 to 1.

    Time is not observed while it was withdrawn or not checked, or while the monitor was offline or stopped.
    """

    share: float | None
    days: tuple[Day, ...]


class LinkFigures(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The URLs of one property that have been requested, by their latest answer and without grace."""

    requested: int
    accessible: Annotated[int, Meta(description="Those that answered with a status from 200 to 399.")]
    share: float | None
    status_codes: Annotated[dict[str, int], Meta(description="`none` stands for no answer.")]


class Accessibility(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The accessibility indicators of data.europa.eu's Metadata Quality Assessment."""

    access_url: LinkFigures
    download_url: LinkFigures
    with_download_url: Annotated[float | None, Meta(description="The share of distributions that declare one.")]


class SignedCheckpoint(Value, frozen=True, kw_only=True):
    note: str
    key: str


class Share(Tally, frozen=True, kw_only=True, omit_defaults=False):
    """The distributions of one format or host as they are now, and their availability in the period."""

    availability: float | None = None


class PeriodFigures(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The figures of a report. Counts are of the distributions as they are at `end`."""

    start: Time
    end: Time
    filters: Filters
    publisher: Annotated[str | None, Meta(description="The name of the publisher that was asked for.")] = None
    total: int
    labels: dict[str, int]
    counts: Annotated[dict[Section, int], Meta(description="The length of each list.")]
    availability: Annotated[
        float | None,
        Meta(
            description="The share of the monitored time in which probes succeeded, from 0 to 1. Grace plays no part."
        ),
    ]
    repairs: Annotated[int, Meta(description="How often a distribution was mended.")]
    median_time_to_repair_s: Annotated[float | None, Meta(description="From the first failure to the mend.")]
    formats: tuple[Share, ...]
    hosts: Annotated[tuple[Share, ...], Meta(description="The 1,000 with the most unusable distributions.")]
    trend: Annotated[tuple[TrendPoint, ...], Meta(description="A point for each day (UTC) that had a change.")]
    overdue_datasets: int
    mqa: Accessibility
    checkpoint: Annotated[str | None, Meta(description="Of the log that the figures rest on.")] = None


class PeriodReport(PeriodFigures, frozen=True, kw_only=True):
    """A report in JSON. It is too large for one message, so its lists are asked for page by page."""

    newly_broken: Annotated[list[Status], Meta(description="Unusable now, and became so in the period.")]
    still_broken: Annotated[list[Status], Meta(description="Unusable since before the period.")]
    failing: Annotated[list[Status], Meta(description="Failing, and still within grace.")]
    mended: Annotated[list[Status], Meta(description="Mended in the period, and not unusable now.")]
    lost_data: Annotated[list[Status], Meta(description="Its last update lost columns, or most of its records.")]
    overdue: Annotated[list[Status], Meta(description="Its dataset is overdue.")]


class ProbeTimes(Value, frozen=True, kw_only=True):
    """The probes that the answering rollup has read since it started: `counts[i]` took at most `bounds_s[i]`."""

    bounds_s: tuple[float, ...]
    counts: tuple[int, ...]
    total: int
    sum_s: float


class Overview(Value, frozen=True, kw_only=True):
    summary: Summary
    probe_times: ProbeTimes
    # The last event read, and the last change and update that it led to.
    position: int
    sequence: int
    updates: int
    # The time of the latest probe that said something.
    probed_at: Time | None = None


class BadQueryError(ValueError):
    """The rollup refused a query, such as one with a cursor that it never gave."""
