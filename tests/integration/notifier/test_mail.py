"""Mail for publishers, to a real SMTP server on loopback."""

import asyncio
import email
import email.policy
import re
import ssl
from contextlib import contextmanager

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from disthealth.documents import Dataset
from disthealth_core.records.contacts import store_contacts
from disthealth_core.records.mail import resubscribe, undelivered, unsubscribe
from disthealth_notifier.mail.server import MailSettings, sender_of, server_at
from disthealth_notifier.mail.trial import send_trial_mail
from tests.integration.notifier.harness import notifying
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


def mailing(bus, mailbox, interval_s=0.1, **more):
    return notifying(bus, mail=mailbox.settings, digest_interval_s=interval_s, **more)


async def test_a_contact_hears_of_their_own_links_once_for_each_piece_of_news(bus, register, publishers, mailbox):
    city, mills = publishers
    await register.probe(city[:1], valid=False)
    await register.probe([city[1], mills[0]], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: (mailbox.subjects(CITY), mailbox.subjects(MILLS)), (["1 broken, 1 failing"], ["1 failing"]))
        await asyncio.sleep(0.1)
    async with mailing(bus, mailbox):
        await register.probe(city[1:2], "ok")
        await soon(lambda: mailbox.subjects(CITY), ["1 broken, 1 failing", "1 mended"])
        await asyncio.sleep(0.3)
    assert len(mailbox.mails) == 3
    for kind in ("plain", "html"):
        text = mailbox.to(CITY)[0].get_body((kind,)).get_content()
        wanted = ("city.example/0", "Broken on line 2.", "Mend the file", "city.example/1", "Grace ends", "Maps")
        assert [words for words in (*wanted, "/#/publishers/urn%3Acity") if words not in text] == []
        assert "mills" not in text.lower()


async def test_one_click_ends_the_mail_and_no_other_token_does(bus, register, publishers, mailbox):
    city, mills = publishers
    await register.probe([city[0], mills[0]], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: len(mailbox.mails), 2)
        mail = mailbox.to(CITY)[0]
        token = re.fullmatch(r"<https://health\.example/unsubscribe/(\w+)>", mail["List-Unsubscribe"])[1]
        assert mail["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
        assert [await unsubscribe(bus, one) for one in ("", "é", token[:20] + "0" * 32, token)] == [0, 0, 0, 1]
        await register.probe([city[1], mills[1]], "not-found")
        await soon(lambda: len(mailbox.to(MILLS)), 2)
        await asyncio.sleep(0.2)
        assert len(mailbox.to(CITY)) == 1
        await resubscribe(bus, token)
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
    assert ("Mail waits for the server" in ours, "It answered 550." in ours, CITY in ours) == (True, True, False)


async def test_a_restart_brings_the_next_mail_no_sooner(bus, register, publishers, mailbox):
    city, _ = publishers
    await register.probe(city[:1], "not-found")
    async with mailing(bus, mailbox):
        await soon(lambda: len(mailbox.mails), 1)
        await asyncio.sleep(0.2)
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
        await asyncio.sleep(0.2)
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


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_a_password_goes_over_tls_to_a_server_whose_certificate_is_checked(scheme, tmp_path):
    authority, context, mailbox = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), Mailbox()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    tls = {"tls_context": context} if scheme == "smtp" else {"ssl_context": context, "auth_require_tls": False}

    def authenticate(server, session, envelope, mechanism, login):
        return AuthResult(success=login == (b"me@example.org", b"p@ss/word"), handled=False)

    async def complaint(password, ca_bundle):
        server = server_at(f"{scheme}://me@example.org:{password}@127.0.0.1:{mailbox.port}", ca_bundle)
        return await send_trial_mail(MailSettings(server=server, sender=SENDER), CITY)

    with mailbox.listening(authenticator=authenticate, **tls):
        assert "certificate" in await complaint("p@ss%2Fword", None)
        assert await complaint("wrong", trusted) == "It does not accept the user and password."
        assert await complaint("p@ss%2Fword", trusted) is None
    assert mailbox.subjects(CITY) == ["A trial mail from disthealth"]
