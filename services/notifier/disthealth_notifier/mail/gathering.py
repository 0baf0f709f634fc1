"""Finding each contact's news, from the rollup's present state and the catalogue's addresses."""

from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import NamedTuple

from disthealth.documents import Status
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_position
from disthealth_core.http.policy import Policy
from disthealth_core.messages.queries import Describe, Description, Search
from disthealth_core.records.contacts import addresses_for
from disthealth_core.records.erased import erased
from disthealth_core.records.mail import LAST_MAILS, LastMail, is_unsubscribed, recipient_key
from disthealth_notifier.mail.news import (
    MAILED_WARNINGS,
    ContactNews,
    Link,
    after_mail,
    as_seen_by,
    link_of,
    news_for,
    with_successors,
)


class Draft(NamedTuple):
    address: str
    news: ContactNews
    # To store once the news is out. Its time and round are still those of the last mail.
    after: LastMail


class Gathered(NamedTuple):
    drafts: list[Draft]
    # To store for contacts without news, by their key. None where nothing is left to remember.
    revised: dict[str, LastMail | None]
    # Distributions in trouble that have no address, and contacts with news who have unsubscribed.
    without_address: int
    unsubscribed: int


async def gather(bus: Bus, policy: Policy) -> Gathered:
    """It changes nothing, so a preview can call it too."""
    stored, links, contacts = await LAST_MAILS.all(bus), dict[str, Link](), dict[str, set[tuple[str, str]]]()
    in_catalogue: list[tuple[str, tuple[str, ...]]] = []
    successors: dict[str, str] = {}
    async for known_as, status in _statuses(bus, {key for last in stored.values() for key in last.conditions}):
        if known_as != status.id:
            successors[known_as] = status.id
        terms = policy.terms(status.url)
        links[status.id] = Link(status.id, status.url, "undecided") if terms.skip or terms.excuse else link_of(status)
        if terms.mail:
            contacts[status.id] = {(terms.mail, "")}
        else:
            in_catalogue.append((status.id, status.sources))
    contacts |= await addresses_for(bus, in_catalogue)
    addresses, own = _by_contact(links, contacts)

    drafts, revised, unsubscribed = [], dict[str, LastMail | None](), 0
    today, erasures = datetime.now(UTC).date(), await erased(bus)
    for key in own.keys() | stored.keys():
        last, theirs = with_successors(stored.get(key, LastMail()), successors), own.get(key, [])
        # While a source is being read, a link loses its address before the log says which link took its place.
        if unaddressed := [one for one in last.conditions if one in links and one not in contacts]:
            last = with_successors(last, await _predecessors_of_new_troubles(bus, last, theirs))
            theirs += [Link(one, "", "undecided") for one in unaddressed]
        news, after = news_for(last, theirs), after_mail(last, theirs, today)
        if not news.is_worth_a_mail:
            if (kept := after if after.conditions or after.warned else None) != stored.get(key):
                revised[key] = kept
        elif erasures.has_contact(addresses[key]) or await is_unsubscribed(bus, addresses[key]):
            unsubscribed += 1
        else:
            drafts.append(Draft(addresses[key], news, after))
    without_address = sum(link.is_in_trouble for key, link in links.items() if key not in contacts)
    return Gathered(sorted(drafts, key=lambda draft: draft.address), revised, without_address, unsubscribed)


def _by_contact(
    links: dict[str, Link], contacts: dict[str, set[tuple[str, str]]]
) -> tuple[dict[str, str], dict[str, list[Link]]]:
    """Each contact's address and links, by their key. An address may be written in several ways."""
    addresses: dict[str, str] = {}
    own: defaultdict[str, list[Link]] = defaultdict(list)
    for distribution, named in contacts.items():
        tags: defaultdict[str, set[str]] = defaultdict(set)
        for address, tag in named:
            tags[key := recipient_key(address)].add(tag)
            addresses[key] = min(address, addresses.get(key, address))
        for key, theirs in tags.items():
            own[key].append(as_seen_by(links[distribution], theirs))
    return addresses, own


async def _statuses(bus: Bus, told_of: set[str]) -> AsyncIterator[tuple[str, Status]]:
    """Those in trouble, those with a warning to mail, and those that somebody was told of, by the id they had then."""
    position = await last_position(bus, names.EVENTS)
    warned = (Search(warning=code, at_least=position) for code in MAILED_WARNINGS)
    for search in (Search(failing=True, at_least=position), Search(state="unusable", at_least=position), *warned):
        async for status in asking.statuses(bus, search):
            told_of.discard(status.id)
            yield status.id, status
    async for found in asking.present_statuses(bus, sorted(told_of), position):
        yield found


async def _predecessors_of_new_troubles(bus: Bus, last: LastMail, links: list[Link]) -> dict[str, str]:
    told = last.conditions
    return {
        predecessor: link.id
        for link in links
        if link.is_in_trouble and link.id not in told
        for predecessor in (await asking.ask(bus, Describe(id=link.id), Description)).predecessors
    }
