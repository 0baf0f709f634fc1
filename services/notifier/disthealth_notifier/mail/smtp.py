"""Handing a mail to the mail server. Its errors are put into our words here, without the addresses that they quote."""

import ipaddress
from contextlib import suppress
from email.message import EmailMessage
from typing import Literal, NamedTuple

import aiosmtplib

from disthealth_core.text import tidy
from disthealth_core.tls import trusting
from disthealth_notifier.mail.letter import as_sent
from disthealth_notifier.mail.server import MailServer

_TIMEOUT_S, _FAREWELL_S = 60.0, 1.0
_SERVER_CLOSING = 421


class Refusal(NamedTuple):
    # "server": no mail can go. "for-now" and "for-good": this one cannot.
    scope: Literal["server", "for-now", "for-good"]
    reason: str


async def hand_over(server: MailServer, mail: EmailMessage) -> Refusal | None:
    """A connection for each mail: a round has few, and many servers limit the mails of one connection."""
    client = _client(server)
    try:
        await client.connect()
        refusal = await _send(client, mail)
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=_FAREWELL_S)
        return refusal
    except aiosmtplib.SMTPAuthenticationError:
        return Refusal("server", "It does not accept the user and password.")
    except aiosmtplib.SMTPResponseException as error:
        return Refusal("server", f"It answered {error.code} {tidy(error.message, 200)}")
    except (aiosmtplib.SMTPException, OSError) as error:
        return Refusal("server", tidy(str(error), 300))
    finally:
        client.close()


async def _send(client: aiosmtplib.SMTP, mail: EmailMessage) -> Refusal | None:
    try:
        await client.sendmail(mail["From"].addresses[0].addr_spec, mail["To"].addresses[0].addr_spec, as_sent(mail))
    except aiosmtplib.SMTPRecipientsRefused as error:
        return _refusal(error.recipients[0].code)
    except aiosmtplib.SMTPDataError as error:
        return _refusal(error.code)
    except (aiosmtplib.SMTPServerDisconnected, aiosmtplib.SMTPTimeoutError):
        # If it is this mail that the server chokes on, the others must still go.
        return Refusal("for-now", "It hung up or fell silent.")
    return None


def _refusal(code: int) -> Refusal:
    return Refusal(
        "server" if code == _SERVER_CLOSING else "for-good" if code >= 500 else "for-now", f"It answered {code}."
    )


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
