"""What is news to one contact: how their distributions differ from what their last mail told them."""

import sys
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from disthealth.documents import Status, Time
from disthealth.rule import Value

# What a contact was told is stored as one value, and this many ids fit in one message.
REMEMBERED = 30_000

Standing = Literal["broken", "failing"]


class Told(Value, frozen=True, kw_only=True):
    """The ids of the distributions that were in trouble at a contact's last mail."""

    broken: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    # Set when there were too many: higher ids are not listed, and are judged by when their trouble began.
    listed_up_to: str | None = None
    mailed_at: Time | None = None
    round: int = 0

    @property
    def ids(self) -> set[str]:
        return {*self.broken, *self.failing}


class Link(NamedTuple):
    """As much of a Status as a mail needs. A register may have tens of thousands in trouble."""

    id: str
    url: str
    standing: Standing | None
    since: Time | None = None
    grace_ends_at: Time | None = None
    title: str | None = None
    # Its publisher's IRI or name, unless it has several.
    publisher: str | None = None
    message: str | None = None
    remedy: str | None = None


class ContactNews(NamedTuple):
    broke: list[Link]
    failing: list[Link]
    mended: list[Link]
    # Told before. They are listed as a reminder, and are no reason for a mail.
    still_broken: list[Link]
    still_failing: list[Link]

    @property
    def is_worth_a_mail(self) -> bool:
        return bool(self.broke or self.failing or self.mended)


def link_of(status: Status) -> Link | None:
    """None for a distribution that we cannot judge now, or whose fault the policy excuses."""
    probe = status.reachability
    if probe is None or status.label == "unchecked":
        return None
    publishers = {one.publisher_iri or one.publisher for one in status.datasets}
    link = Link(status.id, status.url, None)
    # A link that several publishers share must not show one of them another's dataset.
    if len(publishers) == 1:
        link = link._replace(title=status.datasets[0].title, publisher=publishers.pop())
    # Thousands share a remedy or a message, and each decoded Status has its own copy.
    remedy, message = (text and sys.intern(text) for text in (status.remedy, status.message or probe.message))
    if status.usability.state == "unusable":
        return link._replace(standing="broken", since=status.since, message=message, remedy=remedy)
    if ends_at := probe.grace_ends_at:
        since = probe.failing_since
        return link._replace(standing="failing", since=since, grace_ends_at=ends_at, message=message, remedy=remedy)
    return link if probe.outcome == "ok" and status.label != "changed" else None


def news_for(told: Told, in_trouble: Iterable[Link], well: Iterable[Link]) -> ContactNews:
    """`well` are those of `told` that work again."""
    news = ContactNews([], [], sorted(well, key=lambda link: link.url), [], [])
    was_broken, known = set(told.broken), told.ids
    for link in sorted(in_trouble, key=lambda link: link.url):
        is_unlisted = told.listed_up_to is not None and link.id > told.listed_up_to
        began_since = bool(link.since and told.mailed_at and link.since > told.mailed_at)
        if link.standing == "broken":
            # A dead link that now gives a broken file is news too.
            is_known = (is_unlisted or link.id in was_broken) and not began_since
            (news.still_broken if is_known else news.broke).append(link)
        else:
            is_known = not began_since if is_unlisted else link.id in known
            (news.still_failing if is_known else news.failing).append(link)
    return news


def told_after(told: Told, in_trouble: Iterable[Link], undecided: set[str]) -> Told:
    """`undecided` are those of `told` that cannot be judged now. What was said of them stands."""
    standings: Mapping[str, Standing | None] = {
        **dict.fromkeys(undecided.intersection(told.failing), "failing"),
        **dict.fromkeys(undecided.intersection(told.broken), "broken"),
        **{link.id: link.standing for link in in_trouble},
    }
    kept = sorted(standings)[:REMEMBERED]
    return replace(
        told,
        broken=tuple(key for key in kept if standings[key] == "broken"),
        failing=tuple(key for key in kept if standings[key] == "failing"),
        listed_up_to=kept[-1] if len(kept) < len(standings) else None,
    )
