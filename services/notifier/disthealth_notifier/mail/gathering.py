"""Finding each contact's news, from the rollup's present state and the catalogue's addresses."""

from collections import defaultdict
from collections.abc import AsyncIterator
from typing import NamedTuple

from disthealth.documents import Status
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_position
from disthealth_core.http.policy import Policy
from disthealth_core.messages.queries import MAX_PAGE, Search
from disthealth_core.records.contacts import addresses_for
from disthealth_core.records.mail import is_unsubscribed, recipient_key
from disthealth_core.records.store import Records
from disthealth_notifier.mail.news import ContactNews, Link, Told, link_of, news_for, told_after

# By a digest of the address. The address itself is kept only as long as a catalogue names it.
TOLD = Records("mail-told", Told)


class Draft(NamedTuple):
    address: str
    news: ContactNews
    before: Told
    # To store once the news is out. Its time and round are still those of the last mail.
    after: Told


class Gathered(NamedTuple):
    drafts: list[Draft]
    # Keys of TOLD for which nothing is left to tell or to remember.
    stale_keys: list[str]
    # Distributions in trouble that have no address, and contacts with news who have unsubscribed.
    without_address: int
    unsubscribed: int


async def gather(bus: Bus, policy: Policy) -> Gathered:
    """It changes nothing, so a preview can call it too."""
    told, position = await TOLD.all(bus), await last_position(bus, names.EVENTS)
    links: dict[str, Link | None] = {}
    named: dict[str, set[str]] = {}
    in_catalogue: list[tuple[str, tuple[str, ...]]] = []
    async for status in _statuses(bus, position, {key for one in told.values() for key in one.ids}):
        terms = policy.terms(status.url)
        links[status.id] = None if terms.skip or terms.excuse else link_of(status)
        if terms.mail:
            named[status.id] = {terms.mail}
        else:
            in_catalogue.append((status.id, status.sources))
    tagged = await addresses_for(bus, in_catalogue)
    addresses = {key: {address for address, _ in found} for key, found in tagged.items()} | named
    own: defaultdict[str, set[str]] = defaultdict(set)
    spelling: dict[str, str] = {}
    for distribution, found in addresses.items():
        for address in found:
            own[key := recipient_key(address)].add(distribution)
            spelling[key] = min(address, spelling.get(key, address))
    drafts, unsubscribed = [], 0
    for key in sorted(own, key=spelling.__getitem__):
        draft = _draft(spelling[key], told.get(key, Told()), {one: links[one] for one in own[key]})
        if draft.news.is_worth_a_mail and await is_unsubscribed(bus, draft.address):
            unsubscribed += 1
        else:
            drafts.append(draft)
    unaddressed = sum(bool(link and link.standing) for key, link in links.items() if key not in addresses)
    return Gathered(drafts, sorted(told.keys() - own.keys()), unaddressed, unsubscribed)


def _draft(address: str, told: Told, links: dict[str, Link | None]) -> Draft:
    """A distribution that was withdrawn, or now has another contact, is not among `links` and is dropped unsaid."""
    judged, known = [link for link in links.values() if link], told.ids
    in_trouble = [link for link in judged if link.standing]
    well = (link for link in judged if not link.standing and link.id in known)
    undecided = {key for key, link in links.items() if link is None}
    return Draft(address, news_for(told, in_trouble, well), told, told_after(told, in_trouble, undecided))


async def _statuses(bus: Bus, position: int, told_of: set[str]) -> AsyncIterator[Status]:
    """Those in trouble, and those that somebody was told of."""
    for search in (Search(failing=True, at_least=position), Search(state="unusable", at_least=position)):
        async for status in asking.statuses(bus, search):
            told_of.discard(status.id)
            yield status
    others = sorted(told_of)
    for start in range(0, len(others), MAX_PAGE):
        async for status in asking.statuses(
            bus, Search(ids=tuple(others[start : start + MAX_PAGE]), at_least=position)
        ):
            yield status
