"""The settings that several services share. Each service has its own in a `settings.py` beside its code.

A field that is annotated with `option` is also an option of the command line, a variable, a keyword of the Python
call and a row of the reference. Its flag is its name, without an ending `_s` for a duration or `_bytes` for a size.
Nothing heavy may be imported here or there, since `--help` loads every setting.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from disthealth.errors import DisthealthError
from disthealth_core.text import tidy

DAY_S = 86_400.0
DEFAULT_BROKER = "nats://127.0.0.1:4222"
# It goes into a mail's headers as it is.
_PAGE_URL = re.compile(r"(?i:https?)://[\w.:\[\]-]{1,260}(/[\w.~%+:/-]{0,400})?", re.ASCII)


def option(description: str, *flags: str, metavar: str | None = None, **bounds: Any) -> Meta:
    """`flags` take the place of the one that the field's name gives. `bounds` are msgspec's, such as `ge=1`."""
    return Meta(description=description, extra={"flags": flags, "metavar": metavar}, **bounds)


@dataclass(frozen=True, kw_only=True, repr=False)
class Address:
    """How to reach the broker."""

    url: Annotated[
        str | None,
        option(f"The broker; several with commas. Commands default to {DEFAULT_BROKER}.", "--nats", metavar="URL"),
    ] = None
    credentials: Annotated[
        Path | None, option("A NATS credentials file. A password or token goes in the URL.", "--nats-creds")
    ] = None
    ca: Annotated[Path | None, option("The CA that signed the broker's certificate.", "--nats-ca")] = None
    certificate: Annotated[Path | None, option("Our certificate, for a broker that asks for one.", "--nats-cert")] = (
        None
    )
    key: Annotated[Path | None, option("The key of that certificate.", "--nats-key")] = None
    # Where answers arrive. On the broker of `up`, anybody may listen under the usual prefix.
    inbox: str = "_INBOX"

    def __str__(self) -> str:
        return ",".join(tidy(server) for server in self.servers)

    @property
    def servers(self) -> list[str]:
        servers = (server.strip() for server in (self.url or DEFAULT_BROKER).split(","))
        return [server if "://" in server else f"nats://{server}" for server in servers]


@dataclass(frozen=True, kw_only=True)
class Cadence:
    interval_s: Annotated[float, option("How often to probe, and to read the sources.")] = DAY_S
    grace_s: Annotated[float, option("How long a transient failure is forgiven.", ge=0)] = 7 * DAY_S


@dataclass(frozen=True, kw_only=True)
class HostLoad:
    # Many catalogues keep every dump on one small server.
    per_host: Annotated[int, option("Requests at once to one host.", ge=1, le=4096)] = 4


@dataclass(frozen=True, kw_only=True)
class WebSettings(HostLoad):
    """How to make requests."""

    timeout_s: Annotated[float, option("The time for one probe request, in all.")] = 5.0
    silence_s: Annotated[float, option("How long a source or a whole dump may be silent.", "--stall-timeout")] = 30.0
    allow_private: Annotated[bool, option("Request non-public addresses too.", "--allow-private")] = False
    contact: Annotated[str | None, option("A URL or e-mail address for the User-Agent.")] = None
    ca_bundle: Annotated[Path | None, option("Certificates to trust beside the system's.")] = None
    policy: Annotated[Path | None, option("A TOML file of rules: what to skip, excuse, pace or log in to.")] = None
    # A stranger's description must not make us use the operator's keys, or request what the policy skips.
    sends_policy_headers: bool = True
    obeys_robots: bool = False
    # Caps a host's pause, though a Retry-After of up to an hour is always obeyed.
    longest_pause_s: float = DAY_S
    # A file by which the processes of one machine share each host's limit and pause.
    hosts_file: Path | None = None


@dataclass(frozen=True, kw_only=True)
class PublicPage:
    public_url: Annotated[
        str | None, option("Where others reach the web page, for links in notices, mail and reports.", metavar="URL")
    ] = None

    def page_url(self) -> str | None:
        """Without a slash at its end."""
        url = (self.public_url or "").strip().removesuffix("#/").rstrip("/")
        if self.public_url and not _PAGE_URL.fullmatch(url):
            raise DisthealthError(
                "--public-url must look like https://health.example.org or https://example.org/health: "
                "in ASCII, and without a login, a query or a fragment."
            )
        return url or None
