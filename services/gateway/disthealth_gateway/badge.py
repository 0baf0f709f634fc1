"""What a badge says about a URL or a dataset."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from disthealth.documents import Label, Status, Time
from disthealth.rule import State, Value
from disthealth_core.formats import NAMES
from disthealth_core.messages.observations import OFF_LIMITS_CODES
from disthealth_core.messages.queries import DatasetHealth, Health
from disthealth_core.text import counted

CAPTION = "data"
BadgeLabel = Literal[Label, Health, "unmonitored"]


class _Look(NamedTuple):
    text: str
    # Each has a contrast of at least 4.5 with white.
    colour: str
    # A stroke in a square of 12, so that colour is never the only sign.
    icon: str
    # Of a URL. The braces stand for the name of its format.
    meaning: str = ""


_CROSS, _DASH, _TICK, _MARK = "M2.5 2.5l7 7m0-7l-7 7", "M2.5 6h7", "M2 6.5l2.8 2.8L10 3", "M6 2v5m0 3v.1"
_QUERY, _ARROW = "M3.8 4a2.2 2.2 0 1 1 3.3 1.9C6.4 6.3 6 6.6 6 7.4M6 10v.1", "M2 6h8M6.5 2.5L10 6l-3.5 3.5"
# Worst first.
_LOOKS: dict[BadgeLabel, _Look] = {
    "unreachable": _Look("unusable: unreachable", "#b3261e", _CROSS, "The data cannot be fetched."),
    "invalid": _Look("unusable: invalid", "#a84300", _MARK, "The file is there, but is not valid {}."),
    "changed": _Look("unknown: file changed", "#6650a4", _QUERY, "The file changed, and is not validated again yet."),
    "unchecked": _Look("unknown: not checked", "#5c6670", _QUERY, "It has not been checked yet."),
    "reachable": _Look("reachable", "#1c6391", _ARROW, "It answers. Its contents are not validated."),
    "usable": _Look("usable", "#1e7145", _TICK, "The file can be fetched, and is valid {}."),
    "unmonitored": _Look("not monitored", "#5c6670", _DASH, "No monitored catalogue declares this URL."),
    # Only for datasets.
    "unusable": _Look("unusable", "#b3261e", _CROSS),
    "partly": _Look("partly usable", "#8a5a00", _MARK),
    "unknown": _Look("unknown", "#5c6670", _QUERY),
}
# While it fails within grace, nothing may say that it can be fetched.
_WHEN_LAST_FETCHED = {
    "invalid": "When it was last fetched, the file was not valid {}.",
    "reachable": "It used to answer. Its contents are not validated.",
    "usable": "When it was last fetched, the file was valid {}.",
}
_NOT_OBSERVED = "unknown: not observed"
_RANK = {label: rank for rank, label in enumerate(_LOOKS)}


class Badge(Value, frozen=True, kw_only=True):
    """The worst of the distributions at a URL, or the health of a dataset, ready to show."""

    url: str | None = None
    dataset: str | None = None
    id: str | None = None
    state: State
    label: BadgeLabel
    shallow: bool = False
    text: str
    colour: str
    icon: Annotated[str, Meta(description="An SVG path to stroke, in a square of 12.")]
    explanation: str
    checked_at: Time | None = None


class Shield(Value, frozen=True, kw_only=True, omit_defaults=False):
    """What a shields.io endpoint badge reads."""

    schema_version: Literal[1] = 1
    label: str = CAPTION
    message: str
    color: str


def badge_of(url: str, statuses: Sequence[Status]) -> Badge:
    worst = min(statuses, key=_badness, default=None)
    label: BadgeLabel = worst.label if worst else "unmonitored"
    look, shallow = _LOOKS[label], bool(worst and worst.usability.shallow)
    probe = worst.reachability if worst else None
    return Badge(
        url=url,
        id=worst.id if worst else None,
        state=worst.usability.state if worst else "unknown",
        label=label,
        shallow=shallow,
        text=f"{look.text} (shallow)" if shallow else _NOT_OBSERVED if worst and has_lapsed(worst) else look.text,
        colour=look.colour,
        icon=look.icon,
        explanation=" ".join(_explanation(worst, statuses)) if worst else look.meaning,
        checked_at=probe.checked_at if probe and label != "unchecked" else None,
    )


def dataset_badge_of(iri: str, dataset: DatasetHealth | None) -> Badge:
    label: BadgeLabel = dataset.health if dataset else "unmonitored"
    look, explanation = _LOOKS[label], "No monitored catalogue declares a distribution of this dataset."
    if dataset:
        counts = {
            "usable": dataset.usable,
            "unusable": dataset.unusable,
            "without a verdict": dataset.total - dataset.usable - dataset.unusable,
        }
        parts = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        explanation = f"This dataset has {counted(dataset.total, 'distribution')}: {parts}."
        if dataset.failing:
            explanation += f" Recent checks of {dataset.failing:,} failed, which may pass."
    return Badge(
        dataset=iri,
        state="usable" if label == "usable" else "unusable" if label == "unusable" else "unknown",
        label=label,
        text=look.text,
        colour=look.colour,
        icon=look.icon,
        explanation=explanation,
    )


def shield_of(badge: Badge) -> Shield:
    return Shield(message=badge.text, color=badge.colour.removeprefix("#"))


def has_lapsed(status: Status) -> bool:
    """It had a state, and then for longer than grace no probe could tell anything."""
    probe = status.reachability
    is_off_limits = not OFF_LIMITS_CODES.isdisjoint(warning.code for warning in status.warnings)
    return bool(
        status.label == "unchecked" and status.since and probe and probe.not_observed_since and not is_off_limits
    )


def _badness(status: Status) -> tuple[int, bool]:
    # A fault found in the whole file is surer than one found in its start, and the same holds for finding none.
    return _RANK[status.label], status.usability.shallow != (status.label == "usable")


def _explanation(status: Status, at_url: Sequence[Status]) -> Iterator[str]:
    probe, name = status.reachability, _format_of(status)
    is_failing = bool(probe and probe.reachable and probe.failing_since)
    if status.label == "unchecked" and probe:
        since = f" since {probe.not_observed_since:%Y-%m-%d}" if has_lapsed(status) else ""
        yield f"The monitor could not check it{since}. {probe.message or ''}".strip()
        return
    if status.problem == "content-type-mismatch":
        yield "It does not serve what the catalogue declares."
    elif is_failing and status.label in _WHEN_LAST_FETCHED:
        yield _WHEN_LAST_FETCHED[status.label].format(name)
    else:
        yield _LOOKS[status.label].meaning.format(name)
    if status.usability.shallow:
        yield "This rests on a quick look at the start of the file."
    if status.message:
        yield status.message
    if probe and is_failing:
        yield f"Recent checks failed, which may pass: {probe.message}"
    if len({one.label for one in at_url}) > 1:
        declared = NAMES.get(status.media_type or "", status.media_type or "no type")
        yield f"This URL is declared in {len(at_url)} ways. The badge shows the worst, with {declared}."


def _format_of(status: Status) -> str:
    return NAMES.get(status.format or status.media_type or "", "RDF" if status.kind == "rdf" else "data")
