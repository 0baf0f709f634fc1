"""The notifier's decisions, with no bus."""

import email
import email.policy
import re
from datetime import timedelta
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disthealth.documents import Dataset, Notice
from disthealth.errors import DisthealthError
from disthealth_core.bus.streams import MESSAGE_BYTES
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.messages.health import Concern, SystemHealth
from disthealth_core.messages.incidents import Incident
from disthealth_core.messages.queries import News
from disthealth_core.records.mail import LastMail
from disthealth_gateway.settings import GatewaySettings
from disthealth_notifier.channels import Links
from disthealth_notifier.incidents.book import Symptoms, Trouble
from disthealth_notifier.incidents.conditions import Debouncer, no_progress
from disthealth_notifier.mail import news
from disthealth_notifier.mail.letter import compose
from disthealth_notifier.mail.news import ContactNews, Link, after_mail, as_seen_by, news_for
from disthealth_notifier.mail.smtp import as_sent, mailbox, refusal_of, sender_of, server_at
from disthealth_notifier.notices.digest import DigestMaker
from disthealth_notifier.notices.targets import targets_at, without_markup
from tests.integration.gateway.harness import status_after
from tests.support.events import DAY_S, START, declaration, probed

# Apprise still imports it.
pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")


def test_a_condition_must_last_before_it_opens_and_be_gone_for_a_while_before_it_closes():
    debouncer, trouble = Debouncer(opens_after_s=30, closes_after_s=5), Trouble("stalled")
    present, recorded = {trouble: Symptoms("Stuck.")}, {trouble: None}
    steps = [(present, {}, 0), ({}, {}, 29), (present, {}, 30), (present, {}, 60)]
    steps += [({}, recorded, 61), (present, recorded, 65), ({}, recorded, 67), ({}, recorded, 71), ({}, recorded, 72)]
    assert [now for *seen, now in steps if debouncer.due(*seen, now)] == [60, 72]


def test_being_offline_is_not_also_a_lack_of_progress():
    health = SystemHealth(faults=(Concern(topic="service", message="We are offline."),))
    assert [bool(no_progress(health, is_offline=offline)) for offline in (False, True)] == [True, False]


LABELS = {"+": "usable", "x": "unreachable", "!": "invalid", ".": None}
KINDS = {"+": "mended", "x": "broken", "!": "broken", ".": "withdrawn"}


@pytest.mark.parametrize(
    ("story", "has_incident", "wanted"),
    [
        (".x", False, ["broken"]),
        ("+x", False, ["broken"]),
        ("+x+", False, []),
        ("x+", False, ["mended"]),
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
    for number, (before, after) in enumerate(pairwise(story), 1):
        about = {"id": "a", "url": "http://h/a", "datasets": (), "time": START + timedelta(minutes=number)}
        maker.add(News(position=number, kind=KINDS[after], previous=LABELS[before], label=LABELS[after], **about))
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


def link(key, condition, since_s=0, **more):
    return Link(key, f"http://h/{key}", condition, START + timedelta(seconds=since_s), **more)


TODAY = START.date()
LATE = Notice(code="overdue", message="None of its files has changed.")
DAILY, YEARLY = (Dataset(iri=f"urn:{days}", publisher=f"Of {days}", frequency_days=days) for days in (1, 365))


def test_news_is_what_differs_from_the_last_mail():
    last = LastMail(unreachable=("same", "otherwise", "well", "unsure"), failing=("worse", "waiting"))
    now = {"same": "unreachable", "otherwise": "invalid", "worse": "unreachable", "waiting": "failing"}
    now |= {"new": "failing", "well": "working", "unsure": "undecided", "fine": "working"}
    links = [link(*item) for item in now.items()]
    assert {name: [one.id for one in section] for name, section in news_for(last, links)._asdict().items()} == {
        "broke": ["otherwise", "worse"],
        "failing": ["new"],
        "warned": [],
        "mended": ["well"],
        "still_broken": ["same"],
        "still_failing": ["waiting"],
    }
    assert after_mail(last, links, TODAY) == LastMail(
        unreachable=("same", "unsure", "worse"), invalid=("otherwise",), failing=("new", "waiting")
    )


@given(
    st.dictionaries(st.text("abcdef", min_size=1), st.sampled_from(["invalid", "failing", "working"])),
    st.integers(1, 6),
)
def test_nothing_is_news_twice_even_beyond_what_can_be_remembered(conditions, most):
    links = [link(*item, warnings=(LATE,)) for item in conditions.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(news, "MOST_IDS", most)
        patch.setattr(news, "MOST_WARNINGS", most)
        last = after_mail(LastMail(mailed_at=START), links, TODAY)
        assert [news_for(one, links).is_worth_a_mail for one in (LastMail(), last)] == [bool(links), False]
    assert max(len(last.conditions), len(last.warned)) <= most


def test_all_that_can_be_remembered_of_a_contact_fits_in_one_message():
    links = [link(f"{number:020}", "invalid", warnings=(LATE,)) for number in range(news.MOST_IDS + 1)]
    assert len(encode(after_mail(LastMail(), links, TODAY))) < 0.95 * MESSAGE_BYTES


def test_a_dataset_is_overdue_once_whatever_its_links_and_although_the_warning_lapses():
    def late(*keys, **more):
        return [link(key, "working", datasets=(DAILY,), warnings=(LATE,), **more) for key in keys]

    assert [one.id for one in news_for(LastMail(), late("csv", "json")).warned] == ["csv"]
    last = after_mail(after_mail(LastMail(), late("csv", "json"), TODAY), [], TODAY + timedelta(days=30))
    assert [len(news_for(last, links).warned) for links in (late("new"), late("csv", updated_at=START))] == [0, 1]
    assert after_mail(last, [], TODAY + timedelta(days=91)) == LastMail()


@pytest.mark.parametrize(
    ("own", "other", "is_told"),
    [(DAILY, Dataset(publisher="B"), True), (Dataset(publisher="B"), DAILY, False), (YEARLY, DAILY, False)],
)
def test_nobody_is_told_that_anothers_dataset_is_overdue(own, other, is_told):
    seen = as_seen_by(link("shared", "working", datasets=(other, own), warnings=(LATE,)), {dataset_tag(own)})
    assert (seen.datasets, bool(seen.warnings)) == ((own,), is_told)


@pytest.mark.parametrize(
    ("code", "words", "of_recipient", "scope"),
    [
        (554, "5.7.1 <a@b.example>: Relay access denied", True, "server"),
        (550, "relay not permitted", True, "server"),
        (450, "4.4.4 Unable to relay", True, "server"),
        (553, "sorry, that domain isn't in my list of allowed rcpthosts", True, "server"),
        (530, "Bitte anmelden", True, "server"),
        (550, "5.7.1 Weiterleitung verweigert", True, "server"),
        (553, "5.1.8 <r@monitor.example>: Domain not found", True, "server"),
        (554, "Message rejected: Email address is not verified.", False, "server"),
        (
            550,
            "5.1.1 <a@b.example>: Recipient address rejected: User unknown in relay recipient table",
            True,
            "for-good",
        ),
        (550, "No such user: relay@b.example", True, "for-good"),
        (552, "5.2.2 Mailbox is over quota", True, "for-good"),
        (554, "5.7.1 This looks like spam", False, "for-good"),
        (450, "4.7.1 Greylisted", True, "for-now"),
    ],
)
def test_a_refusal_is_the_servers_fault_or_the_mails(code, words, of_recipient, scope):
    refusal = refusal_of(code, words, of_recipient=of_recipient)
    assert refusal == (scope, f"It answered {code} " + re.sub(r"\w+@[\w.]+", "***@***", words))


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
    strange = Link(
        "id", f"javascript:{text}", "invalid", START, datasets=(Dataset(title=text),), message=text, remedy=text
    )
    letter = compose(
        ContactNews([strange], [], [], [], [], []), mailbox("a@b.org"), mailbox("c@d.org"), links, "t", START
    )
    sent = as_sent(letter)
    mail = email.message_from_bytes(sent, policy=email.policy.default)
    assert (sent.isascii(), mail["Bcc"], mail["Subject"]) == (True, None, "Your data links: 1 broken")
    assert f"\r\nList-Unsubscribe: <{links.unsubscribe('t')}>\r\n".encode() in sent
    assert max(map(len, sent.partition(b"\r\n\r\n")[2].splitlines())) <= 78
    markup = Markup(mail.get_body(("html",)).get_content())
    assert ("img" in markup.tags, {one.startswith(links.public_url) for one in markup.links}) == (False, {True})
    assert "\x1b" not in mail.get_body(("plain",)).get_content()


@given(
    st.lists(st.sampled_from(["http://h/", " ", "\n", "[a]", "(b)", "@here", "<!here>", "&#64;", "&lt;", *"]*`_\\"]))
)
def test_no_mix_of_urls_and_text_keeps_a_link_a_tag_or_a_mention(parts):
    assert re.findall(r"[@<>*`\\]|\]\(|&#?\w+;", without_markup("".join(parts))) == []


def test_a_long_list_is_cut_short_and_says_its_remedy_once_and_first():
    many = [link(f"{number:05}", "failing")._replace(remedy="Restart it.") for number in range(15_000)]
    found = ContactNews([], many[:100], [], [], [], many[100:])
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


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("- http://[::1]:80/~a/b_(1).csv;v=1?x=_y&z=2#/top (It answered 404: no_such file.)", None),
        ("http://h/@here/[a](b)<c>", "http://h/%40here/[a]%28b)%3Cc%3E"),
        ("@all [a](b)", "\uff20all \uff3ba\uff3d(b)"),
    ],
)
def test_a_notice_loses_its_markup_and_nothing_else(text, wanted):
    assert without_markup(text) == (wanted or text)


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
