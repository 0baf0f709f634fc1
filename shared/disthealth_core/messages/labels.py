"""A usability in one word for people: "unknown" would alarm the owner of a healthy web page."""

from disthealth.documents import ChangeData, Label
from disthealth.rule import NO_VERDICT, Usability

_LABELS: dict[str | None, Label] = {
    None: "usable",
    "no-verdict": "reachable",
    "stale-verdict": "changed",
    "invalid": "invalid",
    "unreachable": "unreachable",
}


def label_of(usability: Usability | None) -> Label:
    """Only what was probed has a usability, so no-verdict means reachable."""
    return "unchecked" if usability is None else _LABELS[usability.cause]


def in_words(usability: Usability | None, *, absent: str) -> str:
    return absent if usability is None else label_of(usability) + " (shallow)" * usability.shallow


def checked_usability(change: ChangeData) -> Usability | None:
    """Without a verdict, only the message tells one that is not checked any more from one that is reachable."""
    return None if change.current == NO_VERDICT and change.message else change.current
