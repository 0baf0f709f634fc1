"""What a badge says about a URL, and its picture. The picture holds only our own words."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from disthealth.documents import Label, Status, Time
from disthealth.rule import State, Value

CAPTION = "data"
BadgeLabel = Label | Literal["unmonitored"]


class _Look(NamedTuple):
    text: str
    # Each has a contrast of at least 4.5 with white.
    colour: str
    # A stroke in a square of 12, so that colour is never the only sign.
    icon: str
    meaning: str


_CROSS, _DASH, _TICK = "M2.5 2.5l7 7m0-7l-7 7", "M2.5 6h7", "M2 6.5l2.8 2.8L10 3"
_QUERY, _ARROW = "M3.8 4a2.2 2.2 0 1 1 3.3 1.9C6.4 6.3 6 6.6 6 7.4M6 10v.1", "M2 6h8M6.5 2.5L10 6l-3.5 3.5"
# Worst first.
_LOOKS: dict[BadgeLabel, _Look] = {
    "unreachable": _Look("unusable: unreachable", "#b3261e", _CROSS, "The data cannot be fetched."),
    "invalid": _Look("unusable: invalid", "#a84300", "M6 2v5m0 3v.1", "The file is there, but is not valid RDF."),
    "changed": _Look("unknown: file changed", "#6650a4", _QUERY, "The file changed, and is not validated again yet."),
    "unchecked": _Look("unknown: not checked", "#5c6670", _QUERY, "It has not been checked yet."),
    "reachable": _Look("reachable", "#1c6391", _ARROW, "It answers. Its contents are not validated."),
    "usable": _Look("usable", "#1e7145", _TICK, "The file can be fetched, and is valid RDF."),
    "unmonitored": _Look("not monitored", "#5c6670", _DASH, "No monitored catalogue declares this URL."),
}
_RANK = {label: rank for rank, label in enumerate(_LOOKS)}


class Badge(Value, frozen=True, kw_only=True):
    """The worst of the distributions at a URL, ready to show."""

    url: str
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
    return Badge(
        url=url,
        id=worst.id if worst else None,
        state=worst.usability.state if worst else "unknown",
        label=label,
        shallow=shallow,
        text=f"{look.text} (shallow)" if shallow else look.text,
        colour=look.colour,
        icon=look.icon,
        explanation=" ".join([look.meaning, *(_particulars(worst) if worst else ())]),
        checked_at=worst.reachability.checked_at if worst and worst.reachability else None,
    )


def shield_of(badge: Badge) -> Shield:
    return Shield(message=badge.text, color=badge.colour.removeprefix("#"))


def svg_of(badge: Badge) -> bytes:
    return _svg(badge.text, badge.colour, badge.icon)


def _badness(status: Status) -> tuple[int, bool]:
    # A fault found in the whole file is surer than one found in its start, and so is a clean bill.
    return _RANK[status.label], status.usability.shallow != (status.label == "usable")


def _particulars(status: Status) -> list[str]:
    probe, sentences = status.reachability, []
    if status.usability.shallow:
        sentences.append("This rests on a quick look at the start of the file.")
    if status.message:
        sentences.append(status.message)
    if probe and probe.reachable and probe.failing_since:
        sentences.append(f"Recent checks failed, which may pass: {probe.message}")
    return sentences


@cache
def _svg(text: str, colour: str, icon: str) -> bytes:
    # textLength fits the words to these widths, whichever font the reader has.
    caption_width, text_width = _width(CAPTION), _width(text)
    split = caption_width + 12
    width = split + text_width + 28
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" viewBox="0 0 {width} 20" role="img" '
        f'aria-label="{CAPTION}: {text}"><title>{CAPTION}: {text}</title>'
        f'<rect width="{width}" height="20" rx="3" fill="{colour}"/>'
        f'<path d="M3 0H{split}V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" fill="#39424c"/>'
        f'<path transform="translate({split + 5} 4)" d="{icon}" fill="none" stroke="#fff" stroke-width="1.7" '
        'stroke-linecap="round" stroke-linejoin="round"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<text x="6" y="14" textLength="{caption_width}">{CAPTION}</text>'
        f'<text x="{split + 21}" y="14" textLength="{text_width}">{text}</text></g></svg>'
    ).encode()


def _width(text: str) -> int:
    """About what Verdana takes at 11 pixels."""
    return round(sum(3.2 if one in "il" else 4.4 if one in " :()frt" else 9.8 if one in "mw" else 6.6 for one in text))
