"""The notifier's decisions, with no bus."""

import email
import email.policy
import random
from datetime import timedelta
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disthealth import Usability
from disthealth.documents import Change, ChangeData
from disthealth.errors import DisthealthError
from disthealth_core.messages.health import Concern, SystemHealth
from disthealth_core.messages.incidents import Incident
from disthealth_core.messages.observations import Observation
from disthealth_gateway.settings import GatewaySettings
from disthealth_notifier.incidents import judging
from disthealth_notifier.incidents.book import Symptoms, Trouble
from disthealth_notifier.incidents.conditions import Debouncer, no_progress
from disthealth_notifier.incidents.hosts import Host, Hosts
from disthealth_notifier.incidents.probing import sampling
from disthealth_notifier.links import Links
from disthealth_notifier.mail import news
from disthealth_notifier.mail.letter import as_sent, compose
from disthealth_notifier.mail.news import ContactNews, Link, Told, news_for, told_after
from disthealth_notifier.mail.server import mailbox, sender_of, server_at
from disthealth_notifier.notices.digest import DigestMaker
from disthealth_notifier.notices.targets import OperatorNotice, targets_at
from tests.integration.gateway.harness import status_after
from tests.support.events import DAY_S, START, declaration, probed, registered, withdrawn
from tests.support.site import Page

OK, SILENT = Observation(outcome="ok"), Observation(outcome="network-error")
# Apprise still imports it.
pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")


def inquiry(size, dead, chance):
    """The finding after one dead distribution has failed, and how many more probes it took."""
    host = Host("host", up=set(map(str, range(size))))
    host.hear("0", SILENT, 0)
    others = chance.sample(range(1, size), min(size - 1, judging.MOST_PROBES))
    with sampling(host) as sample:
        for asked, number in enumerate([*others, 0, 0, 0][: judging.MOST_PROBES], 1):
            host.hear(str(number), SILENT if number < dead else OK, 0)
            if found := judging.finding(host, sample):
                return found, asked
    return None, judging.MOST_PROBES


@pytest.mark.parametrize(
    ("size", "dead", "wanted"),
    [
        (2, 2, ("not-down", 1)),
        (3, 3, ("down", 3)),
        (15_000, 15_000, ("down", 9)),
        (15_000, 1, ("not-down", 4)),
    ],
)
def test_a_host_is_judged_on_a_few_probes(size, dead, wanted):
    assert inquiry(size, dead, random.Random(1)) == wanted


@pytest.mark.parametrize("size", range(3, 17))
def test_a_small_host_is_down_exactly_when_most_of_it_and_at_least_three_fail(size):
    chance = random.Random(size)
    for dead in range(1, size + 1):
        found = [inquiry(size, dead, chance)[0] == "down" for _ in range(20)]
        assert any(found) == (dead >= 3 and dead > size / 2)


@pytest.mark.parametrize(
    ("dead", "least", "most"), [(100, 0, 0), (300, 0, 0), (400, 0, 2), (800, 280, 300), (950, 299, 300)]
)
def test_chance_seldom_condemns_or_clears_a_large_host(dead, least, most):
    chance = random.Random(dead)
    assert least <= sum(inquiry(1000, dead, chance)[0] == "down" for _ in range(300)) <= most


def test_only_what_was_reachable_and_is_still_declared_counts_for_its_host():
    hosts, (up, down, never, gone, shared, old) = Hosts(), [declaration(f"http://h/{n}") for n in range(6)]
    events = [*map(registered, (up, down, never, gone, shared, old)), registered(declaration(shared.url, source="/b"))]
    events += [probed(link, at_s=0) for link in (up, down, gone, shared, old)]
    events += [probed(old, "server-error", at_s=1), probed(up, "rate-limited"), withdrawn(gone), withdrawn(shared)]
    events += [probed(link, "server-error", at_s=30 * DAY_S) for link in (down, never, old)]
    for event in events:
        hosts.apply(event)
    (host := hosts.by_name["h"]).forget_dead_links(7 * DAY_S)
    assert (host.up, set(host.down)) == ({up.id, shared.id}, {down.id})


def test_a_condition_must_last_before_it_opens_and_be_gone_for_a_while_before_it_closes():
    debouncer, trouble = Debouncer(opens_after_s=30, closes_after_s=5), Trouble("stalled")
    present, recorded = {trouble: Symptoms("Stuck.")}, {trouble: None}
    steps = [(present, {}, 0), ({}, {}, 29), (present, {}, 30), (present, {}, 60)]
    steps += [({}, recorded, 61), (present, recorded, 65), ({}, recorded, 67), ({}, recorded, 71), ({}, recorded, 72)]
    assert [now for *seen, now in steps if debouncer.due(*seen, now)] == [60, 72]


def test_being_offline_is_not_also_a_lack_of_progress():
    health = SystemHealth(faults=(Concern(topic="service", message="We are offline."),))
    assert [bool(no_progress(health, is_offline=offline)) for offline in (False, True)] == [True, False]


STATES = {
    "+": Usability(state="usable"),
    "x": Usability(state="unusable", cause="unreachable"),
    "!": Usability(state="unusable", cause="invalid"),
    "?": Usability(state="unknown", cause="no-verdict"),
    ".": None,
}


@pytest.mark.parametrize(
    ("story", "has_incident", "wanted"),
    [
        (".+", False, []),
        (".x", False, ["broken"]),
        ("+x", False, ["broken"]),
        ("+x+", False, []),
        ("x+", False, ["mended"]),
        ("x?", False, []),
        ("+x?", False, []),
        ("x+x", False, []),
        ("x!", False, []),
        ("+x.", False, ["withdrawn"]),
        ("+x", True, []),
        ("x+", True, []),
        ("+!", True, ["broken"]),
        ("+x!", True, ["broken"]),
    ],
)
def test_a_digest_has_what_the_changes_come_to(story, has_incident, wanted):
    incident = Incident(id="1", kind="host", host="h", message="", opened_at=START + timedelta(seconds=5))
    maker = DigestMaker([incident] * has_incident, DAY_S, START, START + timedelta(hours=1))
    for number in range(1, len(story)):
        about = {"url": "http://h/a", "media_type": None, "kind": "rdf", "fingerprint": None}
        about["message"] = "Not checked." if story[number] == "?" else None
        states = {"previous": STATES[story[number - 1]], "current": STATES[story[number]]}
        data = ChangeData(sequence=number, caused_by=number, **about, **states)
        maker.add(Change(id=str(number), subject="a", time=START + timedelta(minutes=number), data=data))
    assert [name for name, items in maker.digest()._asdict().items() if items] == wanted


@pytest.mark.parametrize(
    ("incidents", "fell_on", "digests"),
    [
        ([(1, None)], 1.5, []),
        ([(1, 2)], 1.5, [4]),
        ([(1, 2)], 0.5, []),
        ([(1, 2), (3, 5)], 1.5, [7]),
        ([(1, 2), (5, 6)], 1.5, [4]),
    ],
)
def test_a_link_that_stays_dead_is_in_one_digest_once_its_host_has_settled(incidents, fell_on, digests):
    def day(number):
        return number and START + timedelta(days=number)

    declared = declaration("http://h/a")
    status = status_after(declared, probed(declared, "server-error", at_s=fell_on * DAY_S))
    about, found = {"id": "1", "kind": "host", "host": "h", "message": ""}, []
    known = [Incident(**about, opened_at=day(opened), closed_at=day(closed)) for opened, closed in incidents]
    for number in range(2, 12):
        maker = DigestMaker(known, DAY_S, day(number - 1), day(number))
        maker.add_unreachable(status)
        found += [number] * len(maker.digest().broken)
    assert found == digests


def link(key, standing, since_s=0):
    return Link(key, f"http://h/{key}", standing, START + timedelta(seconds=since_s))


def test_news_is_what_differs_from_the_last_mail():
    told = Told(broken=("same", "otherwise"), failing=("worse", "waiting"), mailed_at=START + timedelta(seconds=5))
    broken = [link("same", "broken"), link("otherwise", "broken", 9), link("worse", "broken", 9)]
    found = news_for(told, [*broken, link("waiting", "failing"), link("new", "failing")], [])
    assert [[one.id for one in section] for section in found] == [
        ["otherwise", "worse"],
        ["new"],
        [],
        ["same"],
        ["waiting"],
    ]


@given(st.dictionaries(st.text("abcdef", min_size=1), st.sampled_from(["broken", "failing"])), st.integers(1, 6))
def test_nothing_is_news_twice_even_beyond_what_can_be_remembered(standings, remembered):
    links = [link(*item) for item in standings.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(news, "REMEMBERED", remembered)
        told = told_after(Told(mailed_at=START), links, set())
    assert news_for(Told(), links, []).is_worth_a_mail == bool(links)
    assert (news_for(told, links, []).is_worth_a_mail, len(told.ids) <= remembered) == (False, True)


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href"]


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(['"><img src=x>', "\r\nBcc: x@example.org", "\n.\n", "\x1b[2J", "é\ud800", "a" * 1200]))
)
def test_strangers_text_stays_text_in_a_mail(parts):
    text, links = "".join(parts), Links("https://health.example/" + "long/" * 20 + "path")
    strange = Link("id", f"javascript:{text}", "broken", START, title=text, message=text, remedy=text)
    letter = compose(ContactNews([strange], [], [], [], []), mailbox("a@b.org"), mailbox("c@d.org"), links, "t", START)
    sent = as_sent(letter)
    mail = email.message_from_bytes(sent, policy=email.policy.default)
    assert (sent.isascii(), mail["Bcc"], mail["Subject"]) == (True, None, "Your data links: 1 broken")
    assert f"\r\nList-Unsubscribe: <{links.unsubscribe('t')}>\r\n".encode() in sent
    assert max(map(len, sent.partition(b"\r\n\r\n")[2].splitlines())) <= 78
    markup = Markup(mail.get_body(("html",)).get_content())
    assert ("img" in markup.tags, {one.startswith(links.public_url) for one in markup.links}) == (False, {True})
    assert "\x1b" not in mail.get_body(("plain",)).get_content()


def test_a_long_list_is_cut_short_and_says_its_remedy_once_and_first():
    many = [link(f"{number:05}", "failing")._replace(remedy="Restart it.") for number in range(15_000)]
    found = ContactNews([], many[:100], [], [], many[100:])
    letter = compose(found, mailbox("a@b.org"), mailbox("c@d.org"), Links(""), "t", START)
    text = letter.get_body(("plain",)).get_content()
    assert (text.count("http://h/"), text.count("Restart it."), "14,960 more links" in text) == (40, 1, True)
    assert (letter["Subject"], text.index("Restart it.") < text.index("http://h/")) == (
        "Your data links: 15,000 failing",
        True,
    )


@pytest.mark.parametrize(
    "given", [["json://a/", "json://b/"], ["json://a/, json://b/"], ["json://a/,", " json://b/\n", ""]]
)
def test_several_targets_may_be_written_as_apprise_takes_them(given):
    assert [one.key for one in targets_at(given)] == [
        one.key for url in ("json://a/", "json://b/") for one in targets_at([url])
    ]


async def test_strangers_text_stays_text_at_a_service_that_takes_html(site):
    site.pages["*"] = Page()
    (target,) = targets_at([f"json://127.0.0.1:{site.server_port}/?format=html"] * 2)
    assert await target.send(OperatorNotice("Title", "<img src=x>")) is None
    assert (b"&lt;img" in site.asked[0].body, b"<img" in site.asked[0].body) == (True, False)


@pytest.mark.parametrize(
    ("url", "wanted"),
    [
        ("smtp://mail.example", ("mail.example:25", False, None, None)),
        (" smtps://mail.example/ ", ("mail.example:465", True, None, None)),
        ("smtp://me@example.org:p@ss%2F@mail.example", ("mail.example:587", False, "me@example.org", "p@ss/")),
    ],
)
def test_a_mail_server_is_read_from_its_url(url, wanted):
    server = server_at(url)
    assert (str(server), server.is_tls, server.user, server.password) == wanted


@pytest.mark.parametrize(
    ("read", "text", "flag"),
    [
        (server_at, "mail.example:25", "--smtp"),
        (server_at, "smtp://me:hunter2/x@mail.example", "--smtp"),
        (server_at, "smtp://me:hunter2@mail.example:99999", "--smtp"),
        (sender_of, "register", "--mail-from"),
        (sender_of, "a@example.org, b@example.org", "--mail-from"),
        (sender_of, "a@example.org\nBcc: b@example.org", "--mail-from"),
        (lambda url: GatewaySettings(public_url=url).page_url(), "health.example", "--public-url"),
        (lambda url: GatewaySettings(public_url=url).page_url(), "https://me:hunter2@health.example", "--public-url"),
        (lambda url: targets_at([url]), "slak://hunter2", r"--notify number 1 \(slak\)"),
        (lambda url: targets_at([url]), "hunter2", "--notify number 1 is"),
    ],
)
def test_a_setting_that_cannot_work_is_named_and_its_secret_is_not(read, text, flag):
    with pytest.raises(DisthealthError, match=flag) as refusal:
        read(text)
    assert "hunter2" not in str(refusal.value)
