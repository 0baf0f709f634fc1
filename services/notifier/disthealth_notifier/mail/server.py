"""The mail server and the sender, as the operator gave them."""

from dataclasses import dataclass, field
from email.errors import HeaderParseError
from email.headerregistry import Address
from email.utils import getaddresses
from pathlib import Path
from urllib.parse import unquote, urlsplit

from disthealth.errors import DisthealthError
from disthealth_core.text import tidy

_PORTS = {"smtp": 25, "smtps": 465}
_SUBMISSION_PORT = 587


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
