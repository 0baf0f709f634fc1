"""The JSON documents that disthealth gives and takes, as typed values. JSON keys are camelCase."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from disthealth.rule import Usability, ValidityVerdict, Value

__all__ = [
    "Change",
    "ChangeData",
    "Column",
    "Dataset",
    "Evidence",
    "Hop",
    "ImportOutcome",
    "LastProbe",
    "Notice",
    "Status",
    "Summary",
    "Tally",
    "Update",
    "UpdateData",
    "Verdict",
]

Kind = Literal["rdf", "sparql", "other"]
Compression = Literal["gzip", "zip", "bzip2", "xz", "zstd"]
Outcome = Literal[
    "ok",
    "network-error",
    "server-error",
    "not-found",
    "auth-required",
    "http-error",
    "sparql-failed",
    "content-type-mismatch",
    "invalid-url",
    "blocked",
    "rate-limited",
    "not-checked",
]
# A usability in one word for people: "unknown" would alarm the owner of a healthy CSV file.
Label = Literal["usable", "reachable", "invalid", "unreachable", "changed", "unchecked"]
ColumnType = Literal["integer", "number", "boolean", "date", "datetime", "string"]
Origin = Literal["probe", "importer", "outside"]
Time = Annotated[datetime, Meta(tz=True)]


class Dataset(Value, frozen=True, kw_only=True):
    """A dataset that declares a distribution. A blank node has no `iri`."""

    iri: str | None = None
    title: str | None = None
    publisher: str | None = None
    publisher_iri: str | None = None
    frequency_days: Annotated[float | None, Meta(description="How often it is declared to be updated.")] = None
    hvd_categories: Annotated[tuple[str, ...], Meta(description="The EU's categories of high-value data.")] = ()


class Column(Value, frozen=True, kw_only=True):
    """A column of a table. `table` names its sheet, layer or member when the file has several."""

    name: str
    type: ColumnType
    table: str | None = None


class Notice(Value, frozen=True, kw_only=True):
    """A warning: a code for programs and a sentence for people."""

    code: str
    message: str


class Verdict(ValidityVerdict, frozen=True, kw_only=True):
    """A verdict as it is kept: with its time and, from a deep parse, its count."""

    judged_at: Time
    triple_count: int | None = None
    record_count: int | None = None
    origin: Annotated[
        Origin | None, Meta(description="Who judged: the monitor's probe or importer, or an outside importer.")
    ] = None


class Hop(Value, frozen=True, kw_only=True):
    """One request on the way to an answer. It has no `status_code` when nothing came back."""

    method: str
    url: str
    status_code: int | None = None


class Evidence(Value, frozen=True, kw_only=True):
    """What a failed probe saw: each hop, and the telling headers and first words of the last answer."""

    hops: tuple[Hop, ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    body: str | None = None


class LastProbe(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The latest probe. During grace `reachable` stays true while `outcome` names the failure."""

    reachable: bool
    outcome: Outcome
    status_code: int | None = None
    message: str | None = None
    fingerprint: str | None = None
    checked_at: Time
    failing_since: Time | None = None
    grace_ends_at: Time | None = None
    evidence: Evidence | None = None
    not_observed_since: Annotated[
        Time | None, Meta(description="Since when no probe could tell anything, as under a rate limit.")
    ] = None
    remedy: Annotated[
        str | None, Meta(description="For a failure within grace. The Status's may be about an invalid file instead.")
    ] = None


class Status(Value, frozen=True, kw_only=True, omit_defaults=False):
    """All that is known of one distribution."""

    id: str
    url: str
    media_type: str | None = None
    compression: Compression | None = None
    kind: Kind
    datasets: tuple[Dataset, ...] = ()
    sources: tuple[str, ...] = ()
    usability: Usability
    label: Label
    problem: Annotated[str | None, Meta(description="When unusable: the outcome, or the verdict's reason.")] = None
    message: Annotated[str | None, Meta(description="When unusable: what went wrong.")] = None
    since: Annotated[Time | None, Meta(description="When it got this label.")] = None
    reachability: LastProbe | None = None
    verdicts: tuple[Verdict, ...] = ()
    triple_count: int | None = None
    warnings: tuple[Notice, ...] = ()
    remedy: str | None = None
    format: Annotated[str | None, Meta(description="The media type it is read as, or else is known to have.")] = None
    record_count: Annotated[int | None, Meta(description="From a deep parse: rows, items or features.")] = None
    final_url: Annotated[str | None, Meta(description="Where its redirects end.")] = None
    iris: Annotated[tuple[str, ...], Meta(description="The IRIs that catalogues give the distribution.")] = ()
    note: Annotated[str | None, Meta(description="The note of the policy rule that applies.")] = None
    title: Annotated[str | None, Meta(description="The distribution's own title.")] = None
    columns: Annotated[tuple[Column, ...], Meta(description="From the last deep parse that found data.")] = ()
    updated_at: Annotated[Time | None, Meta(description="When its data was last found to have changed.")] = None


class Tally(Value, frozen=True, kw_only=True):
    """The distributions of one publisher, host or format."""

    name: str
    total: int
    unusable: int
    iri: Annotated[str | None, Meta(description="A publisher's IRI, where it has one.")] = None
    usable: int = 0
    failing: Annotated[int, Meta(description="Those that fail and are still within grace.")] = 0
    troubled: Annotated[int, Meta(description="Those that are unusable or failing. An invalid file can be both.")] = 0


class Summary(Value, frozen=True, kw_only=True):
    """Counts of distributions. `publishers` and `hosts` list the 1,000 with the most unusable ones."""

    total: int
    states: dict[str, int]
    labels: dict[str, int]
    outcomes: dict[str, int]
    problems: dict[str, int]
    publishers: tuple[Tally, ...]
    hosts: tuple[Tally, ...]
    formats: tuple[Tally, ...] = ()
    failing: Annotated[int, Meta(description="Those that fail and are still within grace.")] = 0
    warnings: Annotated[dict[str, int], Meta(description="How many have each warning.")] = field(default_factory=dict)


class ChangeData(Value, frozen=True, kw_only=True):
    """`previous` is None for a distribution's first change, and `current` for its withdrawal."""

    sequence: int
    url: str
    media_type: str | None
    kind: Kind
    message: str | None
    previous: Usability | None
    current: Usability | None
    fingerprint: str | None
    caused_by: int


class Change(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A CloudEvent: one distribution's usability changed. `subject` is the distribution's id."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str = "/disthealth/rollup"
    subject: str
    time: Time
    type: Literal["disthealth.usability.changed.v1"] = "disthealth.usability.changed.v1"
    data: ChangeData


class UpdateData(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The counts are of records, or of triples for RDF. Updates are numbered apart from changes."""

    sequence: int
    url: str
    media_type: str | None
    record_count: int | None
    previous_record_count: int | None
    added_columns: tuple[str, ...]
    removed_columns: tuple[str, ...]
    fingerprint: str | None
    caused_by: int


class Update(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A CloudEvent: the data in one distribution changed. `subject` is the distribution's id."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str = "/disthealth/rollup"
    subject: str
    time: Time
    type: Literal["disthealth.data.updated.v1"] = "disthealth.data.updated.v1"
    data: UpdateData


class ImportOutcome(Value, frozen=True, kw_only=True):
    """What an importer reports. Without `media_type` it applies to every RDF distribution at the URL."""

    url: Annotated[str, Meta(min_length=1, max_length=8192)]
    media_type: Annotated[str, Meta(max_length=512)] | None = None
    fingerprint: Annotated[str, Meta(min_length=1, max_length=512)] | None = None
    outcome: Literal["successful", "failed", "aborted"]
    triple_count: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    error: str | None = None
    retry_after_s: Annotated[float, Meta(ge=0, le=4e9, description="When aborted by a 429: the wait.")] | None = None
    job: Annotated[str, Meta(max_length=128, description="Ignored, unless the built-in importer sets it.")] | None = (
        None
    )
    record_count: Annotated[int, Meta(ge=0, le=2**53, description="For a format that is not RDF.")] | None = None
    warnings: Annotated[tuple[Notice, ...], Meta(max_length=20)] = ()
    downloaded_bytes: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    download_failed: Annotated[bool, Meta(description="When aborted: the cause was the download.")] = False

    def __post_init__(self) -> None:
        if self.fingerprint is None and self.outcome != "aborted":
            raise ValueError("A verdict without a `fingerprint` could never count")
