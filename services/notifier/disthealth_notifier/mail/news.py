"""What is news to one contact: how their distributions differ from what their last mail told them."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from hashlib import sha256
from typing import Literal, NamedTuple

from msgspec.structs import replace

from disthealth.documents import Dataset, Notice, Status, Time
from disthealth_core.messages.filters import dataset_key, dataset_tag
from disthealth_core.messages.outcomes import AWAITING_PARSE, meaning_of
from disthealth_core.records.mail import LastMail

MAILED_WARNINGS = ("columns-removed", "records-dropped", "overdue")
# A contact's last mail is stored as one value, and so many ids and warnings fit in one message.
MOST_IDS, MOST_WARNINGS = 30_000, 10_000
# `overdue` lapses while any file of the dataset is out of reach, and is no news when it returns.
_WARNINGS_KEPT_DAYS = 90

# "undecided": we cannot judge it now, or not as deeply as when it failed.
Condition = Literal["unreachable", "invalid", "failing", "working", "undecided"]


class Link(NamedTuple):
    """As much of a Status as a mail needs. A register may have tens of thousands in trouble."""

    id: str
    url: str
    condition: Condition
    since: Time | None = None
    grace_ends_at: Time | None = None
    datasets: tuple[Dataset, ...] = ()
    message: str | None = None
    remedy: str | None = None
    warnings: tuple[Notice, ...] = ()
    updated_at: Time | None = None
    has_verdict: bool = True

    @property
    def is_in_trouble(self) -> bool:
        return self.condition not in ("working", "undecided")


class ContactNews(NamedTuple):
    broke: list[Link]
    failing: list[Link]
    # Once for each new warning, which is then its message.
    warned: list[Link]
    mended: list[Link]
    # Told before. They are listed as a reminder, and are no reason for a mail.
    still_broken: list[Link]
    still_failing: list[Link]

    @property
    def is_worth_a_mail(self) -> bool:
        return bool(self.broke or self.failing or self.warned or self.mended)


def link_of(status: Status) -> Link:
    probe, warnings = status.reachability, tuple(one for one in status.warnings if one.code in MAILED_WARNINGS)
    link = Link(status.id, status.url, "undecided", datasets=status.datasets)
    link = link._replace(warnings=warnings, updated_at=status.updated_at, has_verdict=status.label != "reachable")
    if probe is None or status.label == "unchecked":
        return link
    # Thousands share a remedy or a message, and each decoded Status has its own copy.
    remedy, message = (text and sys.intern(text) for text in (status.remedy, status.message or probe.message))
    if status.label in ("unreachable", "invalid"):
        return link._replace(condition=status.label, since=status.since, message=message, remedy=remedy)
    if ends_at := probe.grace_ends_at:
        since = probe.failing_since
        return link._replace(condition="failing", since=since, grace_ends_at=ends_at, message=message, remedy=remedy)
    awaits_verdict = status.label == "changed" or any(one.code == AWAITING_PARSE for one in status.warnings)
    return link._replace(condition="working") if probe.outcome == "ok" and not awaits_verdict else link


def as_seen_by(link: Link, tags: Collection[str]) -> Link:
    """With only the datasets that name this contact. Nobody is shown, or blamed for, another publisher's dataset."""
    if len(link.datasets) < 2:
        return link
    own = tuple(one for one in link.datasets if dataset_tag(one) in tags)
    if not own and len({one.publisher_iri or one.publisher for one in link.datasets}) == 1:
        return link
    # The warning does not say which of the datasets is overdue.
    may_be_anothers = any(
        one.frequency_days not in (None, *(mine.frequency_days for mine in own)) for one in link.datasets
    )
    warnings = tuple(one for one in link.warnings if not (one.code == "overdue" and may_be_anothers))
    return link._replace(datasets=own, warnings=warnings)


def with_successors(last: LastMail, successors: Mapping[str, str]) -> LastMail:
    """What was said of a link was said of the one that took its place."""
    return last.with_conditions({successors.get(key, key): was for key, was in last.conditions.items()})


def news_for(last: LastMail, links: Iterable[Link]) -> ContactNews:
    news, told = ContactNews([], [], [], [], [], []), last.conditions
    links = sorted(links, key=lambda link: link.url)
    for link in links:
        was = told.get(link.id)
        if link.is_in_trouble and was is None and last.listed_up_to is not None and link.id > last.listed_up_to:
            began_since = link.since and last.mailed_at and link.since > last.mailed_at
            was = None if began_since else "broken"
        if link.condition == "failing":
            (news.still_failing if was else news.failing).append(link)
        elif link.is_in_trouble:
            # A dead link that now gives a broken file is news too.
            (news.still_broken if was in (link.condition, "broken") else news.broke).append(link)
        elif link.condition == "working" and was and (link.has_verdict or was != "invalid"):
            news.mended.append(link)
    # When they did not all fit, the higher ones may have been mailed.
    highest = max(last.warned) if len(last.warned) >= MOST_WARNINGS else None
    known = set(last.warned)
    for key, link, warning in _warnings(links):
        if key not in known and (highest is None or key < highest):
            known.add(key)
            remedy = meaning_of(warning.code).remedy
            news.warned.append(link._replace(since=None, message=warning.message, remedy=remedy))
    return news


def after_mail(last: LastMail, links: Collection[Link], today: date) -> LastMail:
    """What was said of an undecided link stands. One that is not among `links` is dropped unsaid."""
    told, day = last.conditions, today.toordinal()
    conditions = {link.id: link.condition for link in links if link.is_in_trouble} | {
        link.id: told[link.id] for link in links if link.condition == "undecided" and link.id in told
    }
    kept = sorted(conditions)[:MOST_IDS]
    warned = {key: seen for key, seen in last.warned.items() if day - seen <= _WARNINGS_KEPT_DAYS}
    warned |= {key: day for key, _, _ in _warnings(links)}
    return replace(
        last.with_conditions({key: conditions[key] for key in kept}),
        listed_up_to=kept[-1] if len(kept) < len(conditions) else None,
        warned=dict(sorted(warned.items())[:MOST_WARNINGS]),
    )


def _warnings(links: Collection[Link]) -> Iterator[tuple[str, Link, Notice]]:
    """Each with a key for its occasion, which a new URL does not change.

    That is the update that lost something, or the dataset that is late and the last update of any of its files.
    """
    updated = sorted((link for link in links if link.updated_at), key=lambda link: link.updated_at or 0)
    last_updates = {dataset_key(one): link.updated_at for link in updated for one in link.datasets}
    for link in links:
        for warning in link.warnings:
            occasion = f"{link.updated_at} {warning.message}"
            if warning.code == "overdue":
                late = next((dataset_key(one) for one in link.datasets if one.frequency_days), link.id)
                occasion = f"{last_updates.get(late)} {late}"
            yield sha256(occasion.encode(errors="replace")).hexdigest()[:10], link, warning
