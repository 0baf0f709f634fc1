"""The mail server as the operator gave it, and handing a mail to it."""

import asyncio
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.errors import HeaderParseError
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import getaddresses, make_msgid
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

import aiosmtplib

from disthealth.errors import DisthealthError
from disthealth_core.http.credentials import without_mail_addresses
from disthealth_core.text import tidy
from disthealth_core.tls import trusting

_PORTS = {"smtp": 25, "smtps": 465}
_SUBMISSION_PORT = 587
_TIMEOUT_S, _FAREWELL_S = 60.0, 1.0
_BODY_POLICY = SMTP.clone(cte_type="7bit")
# A header that is too long for its line is encoded, and mail programs would then not find the link to unsubscribe.
_HEADER_POLICY = _BODY_POLICY.clone(max_line_length=998)

# Servers refuse the sender or the client only once they know a recipient, and no code is kept for that. These tell it:
# a reply code for closing down, TLS or a login, RFC 3463's status for the sender's address, or the usual words.
_SERVERS_CODES = (421, 454, 530, 534, 535, 538)
_SERVERS_FAULT = re.compile(
    r"^[45]\.1\.[78]\b|\brelay(?! recipient)|rcpthosts|authenticat|starttls|client host|sender address|send as"
    r"|not verified|sending (?:quota|limit)",
    re.IGNORECASE,
)
# Security and policy. Of a recipient, it says that we may not send there. Of a mail, that it looks like spam.
_POLICY_STATUS = "5.7."


class Refusal(NamedTuple):
    # "server": the operator has something to mend. "for-now" and "for-good": this one mail cannot go.
    scope: Literal["server", "for-now", "for-good"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class MailServer:
    host: str
    port: int
    # TLS from the first byte. Without it, STARTTLS is used where the server offers it.
    is_tls: bool = False
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_bundle: Path | None = None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class MailSettings:
    server: MailServer
    sender: Address


def server_at(url: str, ca_bundle: Path | None = None) -> MailServer:
    """The error never repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, parts.port
        if (
            parts.scheme not in _PORTS
            or not host
            or port == 0
            or parts.path.strip("/")
            or parts.query
            or parts.fragment
        ):
            raise ValueError
        host.encode("idna")
    except ValueError:
        raise DisthealthError(
            "--smtp must look like smtp://host:port or smtps://host:port, with user:password@ before the host. "
            "In a password, write / as %2F, ? as %3F and # as %23."
        ) from None
    user = unquote(parts.username) if parts.username else None
    return MailServer(
        host=host,
        port=port or (_SUBMISSION_PORT if user and parts.scheme == "smtp" else _PORTS[parts.scheme]),
        is_tls=parts.scheme == "smtps",
        user=user,
        password=unquote(parts.password or "") if user else None,
        ca_bundle=ca_bundle,
    )


def sender_of(text: str) -> Address:
    found = getaddresses([text])
    if len(found) == 1 and (address := mailbox(found[0][1], tidy(found[0][0]))):
        return address
    raise DisthealthError(f'--mail-from must be one address, such as "Register <register@example.org>", not {text!r}.')


def mailbox(address: str, name: str = "") -> Address | None:
    """The address as SMTP takes it, with an international domain in ASCII. None for what is no address."""
    user, _, domain = address.rpartition("@")
    try:
        return Address(name, addr_spec=f"{user}@{domain.encode('idna').decode()}") if user and domain else None
    except (ValueError, IndexError, HeaderParseError):
        return None


def addressed(sender: Address, recipient: Address, subject: str, now: datetime) -> EmailMessage:
    mail = EmailMessage(_BODY_POLICY)
    mail["From"], mail["To"], mail["Subject"], mail["Date"] = sender, recipient, subject, now
    mail["Message-ID"], mail["Auto-Submitted"] = make_msgid(domain=sender.domain), "auto-generated"
    return mail


def as_sent(mail: EmailMessage) -> bytes:
    return mail.as_bytes(policy=_HEADER_POLICY)


async def hand_over(server: MailServer, mail: EmailMessage) -> Refusal | None:
    """A connection for each mail: a round has few, and many servers limit the mails of one connection."""
    client = _client(server)
    # Python 3.11's `wait_for`, which aiosmtplib uses, loses a cancellation that comes together with an answer. The
    # notifier would then outlive its stop signal or its lease. A task of its own keeps ours out of its reach.
    session = asyncio.ensure_future(_session(client, mail))
    try:
        return await asyncio.shield(session)
    finally:
        session.cancel()
        client.close()


async def send_trial_mail(settings: MailSettings, address: str) -> str | None:
    """Why the server did not take it."""
    if (recipient := mailbox(address.strip())) is None:
        raise DisthealthError(f"--mail-to must be one address, not {address!r}.")
    mail = addressed(settings.sender, recipient, "A trial mail from disthealth", datetime.now(UTC))
    mail.set_content("Mail to publishers can be sent through this server.")
    refusal = await hand_over(settings.server, mail)
    return refusal.reason if refusal else None


def refusal_of(code: int, message: str, *, of_recipient: bool) -> Refusal:
    words = without_mail_addresses(message)
    if code in _SERVERS_CODES or _SERVERS_FAULT.search(words) or (of_recipient and words.startswith(_POLICY_STATUS)):
        return Refusal("server", _answered(code, message))
    return Refusal("for-good" if code >= 500 else "for-now", _answered(code, message))


def _answered(code: int, message: str) -> str:
    """Without the addresses that it quotes, since logs are often kept for long, and read by many."""
    return f"It answered {code} {tidy(without_mail_addresses(message), 300)}".strip()


async def _session(client: aiosmtplib.SMTP, mail: EmailMessage) -> Refusal | None:
    try:
        await client.connect()
        refusal = await _send(client, mail)
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=_FAREWELL_S)
        return refusal
    except aiosmtplib.SMTPAuthenticationError as error:
        return Refusal("server", f"It does not accept the user and password. {_answered(error.code, error.message)}")
    except aiosmtplib.SMTPResponseException as error:
        return Refusal("server", _answered(error.code, error.message))
    except (aiosmtplib.SMTPException, OSError) as error:
        return Refusal("server", tidy(str(error), 300))
    finally:
        client.close()


async def _send(client: aiosmtplib.SMTP, mail: EmailMessage) -> Refusal | None:
    try:
        await client.sendmail(mail["From"].addresses[0].addr_spec, mail["To"].addresses[0].addr_spec, as_sent(mail))
    except aiosmtplib.SMTPRecipientsRefused as error:
        return refusal_of(error.recipients[0].code, error.recipients[0].message, of_recipient=True)
    except aiosmtplib.SMTPDataError as error:
        return refusal_of(error.code, error.message, of_recipient=False)
    except (aiosmtplib.SMTPServerDisconnected, aiosmtplib.SMTPTimeoutError):
        # If it is this mail that the server chokes on, the others must still go.
        return Refusal("for-now", "It hung up or fell silent.")
    return None


def _client(server: MailServer) -> aiosmtplib.SMTP:
    return aiosmtplib.SMTP(
        hostname=server.host,
        port=server.port,
        username=server.user,
        password=server.password,
        use_tls=server.is_tls,
        start_tls=_wants_starttls(server),
        tls_context=trusting(server.ca_bundle),
        timeout=_TIMEOUT_S,
    )


def _wants_starttls(server: MailServer) -> bool | None:
    """None uses it if the server offers it."""
    if server.is_tls:
        return False
    if _is_loopback(server.host):
        # A relay on this machine seldom has a certificate for its address, and nobody listens in on the way to it.
        return None if server.user else False
    # A password never crosses a network in the clear.
    return True if server.user else None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
