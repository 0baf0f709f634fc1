"""What the operator is told. A notice is short, since it may be read on a phone at night."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from disthealth_core.exports.wording import in_time
from disthealth_core.messages.incidents import Incident, IncidentKind
from disthealth_core.text import counted, tidy
from disthealth_core.urls import host_of
from disthealth_notifier.channels import Links
from disthealth_notifier.notices.digest import Digest, DigestItem
from disthealth_notifier.notices.targets import OperatorNotice

# For each kind: the title when it opens, what it means for the register, and the title when it closes.
_WORDS: dict[IncidentKind, tuple[str, str, str]] = {
    "host": ("{name} is down", "This affects {affected}.", "{name} is back"),
    "offline": ("The monitor is offline", "Meanwhile nothing counts against its {affected}.", "The monitor is online"),
    "source": ("Trouble with the source {name}", "This affects {affected}.", "The trouble with {name} is over"),
    "storage": (
        "The monitor is running out of space",
        "When it is full, probing stops.",
        "The monitor has space again",
    ),
    "stalled": ("The monitor makes no progress", "Its answers are growing old.", "The monitor is working again"),
}
_LISTED = 8
TRIAL = OperatorNotice(
    "A trial notice from disthealth", "Notices of incidents, and digests of changes, will come here."
)


def incident_notice(incident: Incident, links: Links) -> OperatorNotice:
    opening, meaning, closing = _WORDS[incident.kind]
    name, affected = tidy(incident.host or incident.source or "", 200), counted(incident.affected, "distribution")
    link = links.host(incident.host) if incident.host else links.incidents()
    if incident.closed_at is None:
        about = f"{name}: " if incident.host else ""
        lines = (
            about + tidy(incident.message),
            meaning.format(affected=affected),
            f"Since {when(incident.opened_at)}.",
        )
        is_warning = incident.kind in ("source", "storage")
        return OperatorNotice(
            opening.format(name=name), "\n".join((*lines, link)), "warning" if is_warning else "failure"
        )
    lasted = in_time((incident.closed_at - incident.opened_at).total_seconds())
    touched = f", and affected {affected}" if incident.affected else ""
    summary = f"The incident{f' with {name}' if name else ''} lasted {lasted}{touched}."
    if incident.resolution:
        return OperatorNotice(f"The incident with {name} is closed", f"{summary}\n{incident.resolution}\n{link}")
    return OperatorNotice(closing.format(name=name), f"{summary}\n{link}", "success")


def alarm_notice(cause: str) -> OperatorNotice:
    return OperatorNotice(_WORDS["stalled"][0], f"{tidy(cause)}\nNothing can be probed or recorded.", "failure")


def all_clear_notice(lasted_s: float) -> OperatorNotice:
    return OperatorNotice(_WORDS["stalled"][2], f"It could record nothing for {in_time(lasted_s)}.", "success")


def digest_notice(digest: Digest, since: datetime, links: Links) -> OperatorNotice:
    sections = {"became unusable": digest.broken, "no longer unusable": digest.mended, "withdrawn": digest.withdrawn}
    title = ", ".join(f"{len(items):,} {what}" for what, items in sections.items() if items)
    lines = [f"Changes to distributions since {when(since)}, apart from incidents."]
    for what, items in sections.items():
        if items:
            lines += ["", f"{what.capitalize()} ({len(items):,}):", *_listed(items)]
    return OperatorNotice(f"Digest: {title}", "\n".join([*lines, "", links.overview()]))


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _listed(items: Sequence[DigestItem]) -> Iterator[str]:
    """The first few, and where the others are."""
    for item in items[:_LISTED]:
        yield f"- {tidy(item.url, 200)}" + (f" ({tidy(item.message, 120)})" if item.message else "")
    if rest := items[_LISTED:]:
        busiest = Counter(host_of(item.url) or "no host" for item in rest).most_common(3)
        yield f"- and {len(rest):,} more: " + ", ".join(f"{count:,} on {tidy(host, 80)}" for host, count in busiest)
