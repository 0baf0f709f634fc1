"""Mail for publishers, to a real SMTP server on loopback."""

import asyncio
import email
import email.policy
import json
import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from disthealth.documents import Column, Dataset
from disthealth_core.bus.log import store
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.messages.sources import source_key
from disthealth_core.records.contacts import store_contacts
from disthealth_core.records.mail import LAST, ROUNDS, LastRound, recipient_key, set_subscribed, undelivered
from disthealth_notifier.mail.smtp import MailSettings, send_trial_mail, sender_of, server_at
from tests.integration.notifier.harness import notifying
from tests.support.certificates import home_made
from tests.support.events import imported
from tests.support.system import disthealth
from tests.support.waiting import free_port, soon

CITY, MILLS = "data@city.example", "data@mills.example"
SENDER = sender_of("Régister <register@monitor.example>")


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.refusals = free_port(), [], {}
        self.settings = MailSettings(server=server_at(f"smtp://127.0.0.1:{self.port}"), sender=SENDER)

    @contextmanager
    def listening(self, **options):
        controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="test", **options)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if answers := self.refusals.get(address):
            return answers.pop()
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"

    def to(self, address):
        return [mail for recipients, mail in self.mails if recipients == [address]]

    def subjects(self, address):
        return [mail["Subject"].removeprefix("Your data links: ") for mail in self.to(address)]


@pytest.fixture
def mailbox():
    with Mailbox().listening() as started:
        yield started


@pytest.fixture
async def publishers(bus, register):
    city = await register.add("city.example", 8, datasets=(Dataset(title="Maps", publisher_iri="urn:city"),))
    mills = await register.add("mills.example", 8, datasets=(Dataset(title="Mills", publisher="Mills"),))
    pairs = [(link.id, address, "") for links, address in ((city, CITY), (mills, MILLS)) for link in links]
    await store_contacts(bus, city[0].source, sorted(pairs))
    return city, mills


async def rounds_pass(bus, count=2):
    """So that a mail that was due would have come."""

    async def number():
        return (await ROUNDS.get(bus, LAST) or LastRound(number=0, ended_at=datetime.now(UTC))).number

    async def have_passed():
        return await number() >= wanted

    wanted = await number() + count
    await soon(have_passed)


def mailing(bus, mailbox, interval_s=0.03, **more):
    return notifying(bus, mail=mailbox.settings, digest_interval_s=interval_s, **more)


async def test_a_contact_hears_of_their_own_links_once_for_each_piece_of_news(bus, register, publishers, mailbox):
    city, mills = publishers
    await register.probe(city[:1], valid=False)
    await register.probe([city[1], mills[0]], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: (mailbox.subjects(CITY), mailbox.subjects(MILLS)), (["1 broken, 1 failing"], ["1 failing"]))
        await rounds_pass(bus)
    async with mailing(bus, mailbox):
        await register.probe(city[1:2], "ok")
        await soon(lambda: mailbox.subjects(CITY), ["1 broken, 1 failing", "1 mended"])
        await rounds_pass(bus)
    assert len(mailbox.mails) == 3
    for kind in ("plain", "html"):
        text = mailbox.to(CITY)[0].get_body((kind,)).get_content()
        wanted = (
            "city.example/0",
            "Broken on line 2.",
            "Mend the file",
            "city.example/1",
            "Grace ends",
            "Maps",
            "Check now",
        )
        assert [
            words
            for words in (*wanted, "/#/publishers/urn%3Acity", f"/#/distributions/{city[0].id}")
            if words not in text
        ] == []
        assert "mills" not in text.lower()


async def test_one_click_ends_the_mail_and_no_other_token_does(bus, register, publishers, mailbox):
    city, mills = publishers
    await register.probe([city[0], mills[0]], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: len(mailbox.mails), 2)
        mail = mailbox.to(CITY)[0]
        token = re.fullmatch(r"<https://health\.example/unsubscribe/(\w+)>", mail["List-Unsubscribe"])[1]
        assert mail["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
        assert [await set_subscribed(bus, one, False) for one in ("", "é", token[:20] + "0" * 32, token)] == [
            0,
            0,
            0,
            1,
        ]
        await register.probe([city[1], mills[1]], "not-found")
        await soon(lambda: len(mailbox.to(MILLS)), 2)
        await rounds_pass(bus)
        assert len(mailbox.to(CITY)) == 1
        await set_subscribed(bus, token, True)
        await soon(lambda: len(mailbox.to(CITY)), 2)


async def test_a_server_that_is_down_or_puts_a_mail_off_loses_nothing(bus, register, publishers, caplog):
    (city, mills), mailbox = publishers, Mailbox()
    mailbox.refusals[CITY] = [f"550 No such user as {CITY}", "451 Try later"]
    await register.probe([city[0], mills[0]], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: undelivered(bus), {"notice": 0, "mail": 2})
        with mailbox.listening():
            await soon(lambda: undelivered(bus), {"notice": 0, "mail": 0})
    assert [recipients for recipients, _ in mailbox.mails] == [[MILLS], [CITY]]
    ours = "\n".join(record.getMessage() for record in caplog.records if record.name.startswith("disthealth"))
    assert ("Mail waits for the server" in ours, "It answered 550 No such user as ***@***" in ours, CITY in ours) == (
        True,
        True,
        False,
    )


async def test_a_restart_brings_the_next_mail_no_sooner(bus, register, publishers, mailbox):
    city, _ = publishers
    await register.probe(city[:1], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: len(mailbox.mails), 1)
        await rounds_pass(bus)
    await register.probe(city[1:2], "not-found")
    async with mailing(bus, mailbox, interval_s=3600):
        await asyncio.sleep(0.3)
    assert len(mailbox.mails) == 1


async def test_a_policy_names_another_address_or_excuses_a_link(bus, register, publishers, mailbox, tmp_path):
    city, mills = publishers
    (policy := tmp_path / "policy.toml").write_text(
        '[[rule]]\nurls = "http://city.example/*"\nmail = "it@city.example"\n'
        '[[rule]]\nurls = "http://mills.example/*"\nexcuse = true\n'
    )
    await register.probe([city[0], mills[0]], "not-found")
    async with mailing(bus, mailbox, policy=policy):
        await soon(lambda: len(mailbox.mails), 1)
        await rounds_pass(bus)
    assert [recipients for recipients, _ in mailbox.mails] == [["it@city.example"]]


async def test_a_preview_shows_the_mail_and_leaves_it_unsent(broker, bus, register, publishers, mailbox, tmp_path):
    city, _ = publishers
    await register.probe([city[0], *await register.add("nobody.example", 1)], "not-found")
    done = await asyncio.to_thread(disthealth, "preview-mail", "--nats", broker.url, "--folder", tmp_path / "mail")
    assert done.stderr == "1 mail would be sent. In trouble, with no address: 1 distribution.\n"
    (file,) = (tmp_path / "mail").iterdir()
    preview = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
    async with mailing(bus, mailbox):
        await soon(lambda: [(mail["To"], mail["Subject"]) for _, mail in mailbox.mails], [(CITY, preview["Subject"])])


async def test_relay_denied_is_the_servers_fault_and_mail_that_it_does_take_still_goes(
    bus, register, publishers, mailbox, caplog
):
    city, mills = publishers
    mailbox.refusals[CITY] = [f"554 5.7.1 <{CITY}>: Relay access denied"] * 10_000
    await register.probe([city[0], mills[0]], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: mailbox.subjects(MILLS), ["1 failing"])
        await register.probe(mills[:1], "ok")
        await soon(lambda: mailbox.subjects(MILLS), ["1 failing", "1 mended"])
        mailbox.refusals.clear()
        await soon(lambda: mailbox.subjects(CITY), ["1 failing"])
    assert [record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [
        f"Mail waits for the server {mailbox.settings.server}. It answered 554 5.7.1 <***@***>: Relay access denied"
    ]


@pytest.mark.parametrize("turns", range(6))
async def test_a_stop_that_comes_together_with_the_servers_answer_is_not_lost(mailbox, turns):
    sending = asyncio.ensure_future(send_trial_mail(mailbox.settings, CITY))
    while not mailbox.mails:
        await asyncio.sleep(0)
    time.sleep(0.01)
    for _ in range(turns):
        await asyncio.sleep(0)
    was_running = sending.cancel()
    await asyncio.wait([sending])
    assert sending.cancelled() == was_running


async def test_mended_waits_for_a_verdict_as_deep_as_the_one_that_failed(bus, register, publishers, mailbox):
    link = publishers[0][0]
    await register.log(imported(link, valid=False))
    async with mailing(bus, mailbox):
        await soon(lambda: mailbox.subjects(CITY), ["1 broken"])
        for version, is_valid in (("v2", False), ("v3", True)):
            await register.probe([link], fingerprint=version, valid=True)
            await rounds_pass(bus)
            assert mailbox.subjects(CITY) == ["1 broken"]
            await register.log(imported(link, fingerprint=version, valid=is_valid))
            await rounds_pass(bus)
    assert mailbox.subjects(CITY) == ["1 broken", "1 mended"]


async def test_a_link_that_we_can_no_longer_look_at_is_not_mended(bus, register, publishers, mailbox):
    register.grace_s, link = 0, publishers[0][0]
    await register.probe([link], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: mailbox.subjects(CITY), ["1 broken"])
        for _ in range(2):
            await register.probe([link], "rate-limited")
        await rounds_pass(bus)
        assert mailbox.subjects(CITY) == ["1 broken"]
        await register.probe([link], "ok")
        await soon(lambda: mailbox.subjects(CITY), ["1 broken", "1 mended"])


async def test_each_loss_of_data_is_mailed_once(bus, register, publishers, mailbox):
    async def upload(version, records, names):
        columns = tuple(Column(name=name, type="string") for name in names)
        await register.probe([link], fingerprint=version)
        await register.log(
            imported(link, fingerprint=version, job="own", digest=version, record_count=records, columns=columns)
        )
        await rounds_pass(bus)

    link = publishers[0][0]
    async with mailing(bus, mailbox):
        await upload("v1", 20_000, ("name", "year"))
        await upload("v2", 3, ("name",))
    async with mailing(bus, mailbox):
        await upload("v3", 20_000, ("name",))
        assert mailbox.subjects(CITY) == ["1 with a warning"]
        await upload("v4", 3, ("name",))
    texts = [mail.get_body(("plain",)).get_content() for mail in mailbox.to(CITY)]
    assert [("lost 1 column: year" in text, "from 20,000 records to 3" in text) for text in texts] == [
        (True, True),
        (False, True),
    ]


async def test_an_overdue_dataset_is_mailed_once(bus, register, mailbox):
    daily = Dataset(iri="urn:air", title="Air quality", frequency_days=1)
    links = await register.add("city.example", 2, datasets=(daily,))
    await store_contacts(bus, links[0].source, sorted((link.id, CITY, dataset_tag(daily)) for link in links))
    async with mailing(bus, mailbox):
        for outcome in ("ok", "not-found", "ok"):
            register.grace_s = 0
            await register.probe(links, outcome, last_modified=datetime(2020, 1, 5, tzinfo=UTC))
            await rounds_pass(bus)
    assert mailbox.subjects(CITY) == ["1 with a warning", "2 broken", "2 mended"]
    assert (
        "Update the data, or correct its declared frequency." in mailbox.to(CITY)[0].get_body(("plain",)).get_content()
    )


async def test_links_that_get_new_urls_are_not_announced_again_and_one_is_mended_that_way(bus, register, mailbox):
    async def read(links, mark):
        """As the catalog service does it, with a round of mail after each step."""
        new, withdrawals = await register.succeed(links, mark)
        await store_contacts(bus, new[0].source, sorted((link.id, CITY, "") for link in new))
        await rounds_pass(bus)
        await register.probe(new, "not-found")
        await rounds_pass(bus)
        await register.log(*withdrawals)
        return new

    register.grace_s = 0
    links = await register.add("city.example", 20)
    await store_contacts(bus, links[0].source, sorted((link.id, CITY, "") for link in links))
    await register.probe(links, "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: mailbox.subjects(CITY), ["20 broken"])
        links = await read(links, 1)
    for mark in (2, 3):
        links, withdrawals = await register.succeed(links, mark)
        await register.log(*withdrawals)
    await store_contacts(bus, links[0].source, sorted((link.id, CITY, "") for link in links))
    await register.probe(links[:1], "ok")
    await register.probe(links[1:], "not-found")
    async with mailing(bus, mailbox):
        await rounds_pass(bus)
    assert mailbox.subjects(CITY) == ["20 broken", "1 mended"]
    mended, _, still_broken = mailbox.to(CITY)[1].get_body(("plain",)).get_content().partition("STILL BROKEN (19)")
    assert (links[0].url in mended, links[1].url in still_broken) == (True, True)


async def test_each_contact_of_a_shared_url_reads_of_their_own_dataset(bus, register, mailbox):
    maps = Dataset(iri="urn:maps", title="Maps", publisher="City", publisher_iri="urn:city")
    mills = [Dataset(iri="urn:mills", title="Windmills", publisher=name) for name in ("Millers", "Province")]
    (link,) = await register.add("shared.example", 1, datasets=(maps, *mills))
    named = [(CITY, maps), (MILLS, mills[1]), *(("both@mills.example", one) for one in mills)]
    await store_contacts(bus, link.source, [(link.id, address, dataset_tag(one)) for address, one in named])
    await register.probe([link], valid=False)
    async with mailing(bus, mailbox):
        await soon(lambda: len(mailbox.mails), 3)
    texts = {to: mail.get_body(("plain",)).get_content() for (to,), mail in mailbox.mails}
    assert {to: re.findall(r"Dataset: (\w+)|now: \S+#/(\S+)", text) for to, text in texts.items()} == {
        CITY: [("Maps", ""), ("", "publishers/urn%3Acity")],
        MILLS: [("Windmills", ""), ("", "publishers/Province")],
        "both@mills.example": [("Windmills", ""), ("", "datasets/urn%3Amills")],
    }


async def test_what_release_1_1_0_stored_of_a_contact_still_counts(bus, register, mailbox):
    city = await register.add("city.example", 3)
    for link in city:
        await store(
            bus,
            f"$KV.DISTHEALTH.contacts.{source_key(link.source)}-{link.id[:2]}",
            json.dumps([[CITY, [one.id for one in city]]]).encode(),
        )
    told = {"broken": [city[0].id, city[1].id], "failing": [city[2].id], "mailedAt": "2026-03-01T00:00:00Z", "round": 4}
    await store(bus, f"$KV.DISTHEALTH.mail-told.{recipient_key(CITY)}", json.dumps(told).encode())
    await store(bus, "$KV.DISTHEALTH.mail-round.last", b'{"number": 4, "endedAt": "2026-03-01T00:00:00Z"}')
    await register.probe(city[:1], valid=False)
    await register.probe(city[2:], "not-found")
    async with mailing(bus, mailbox):
        await rounds_pass(bus)
    assert mailbox.subjects(CITY) == ["1 failing, 1 mended"]


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_mail_and_its_password_go_over_tls_to_a_server_whose_certificate_is_checked(
    bus, register, publishers, scheme, tmp_path
):
    (context, trusted), mailbox = home_made(tmp_path), Mailbox()
    starttls = {"tls_context": context, "require_starttls": True, "auth_required": True}
    tls = starttls if scheme == "smtp" else {"ssl_context": context, "auth_require_tls": False}

    def authenticate(server, session, envelope, mechanism, login):
        return AuthResult(success=login == (b"me@example.org", b"p@ss/word"), handled=False)

    def settings(password, ca_bundle):
        server = server_at(f"{scheme}://me@example.org:{password}@127.0.0.1:{mailbox.port}", ca_bundle)
        return MailSettings(server=server, sender=SENDER)

    await register.probe(publishers[0][:1], "not-found")
    with mailbox.listening(authenticator=authenticate, **tls):
        assert "certificate" in await send_trial_mail(settings("p@ss%2Fword", None), CITY)
        complaint = await send_trial_mail(settings("wrong", trusted), CITY)
        assert complaint.startswith("It does not accept the user and password. It answered 535 5.7.8")
        assert await send_trial_mail(settings("p@ss%2Fword", trusted), CITY) is None
        async with notifying(bus, mail=settings("p@ss%2Fword", trusted), digest_interval_s=0.03):
            await soon(lambda: mailbox.subjects(CITY), ["A trial mail from disthealth", "1 failing"])
            await rounds_pass(bus, 1)
