"""Whom to tell, and how."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from disthealth_cli.options.values import duration_option, written

if TYPE_CHECKING:
    from disthealth_cli.options.gateway import GatewayOptions
    from disthealth_cli.options.monitor import MonitorOptions
    from disthealth_cli.options.web import WebOptions
    from disthealth_notifier.settings import NotifierSettings

# It goes into a mail's headers as it is.
_PAGE_URL = re.compile(r"(?i:https?)://[\w.:\[\]-]{1,260}(/[\w.~%+:/-]{0,400})?", re.ASCII)

Notify = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="Send notices to this Apprise URL. May be repeated.")
]
Smtp = Annotated[
    str | None, typer.Option(metavar="URL", help="The mail server: smtp[s]://[user:password@]host[:port].")
]
MailFrom = Annotated[str | None, typer.Option(metavar="ADDRESS", help="The sender of mail to publishers.")]
PublicUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Where others reach the web page, for links in notices and mail.")
]


@dataclass(frozen=True, repr=False)
class NoticeOptions:
    """It has no repr, since its URLs hold secrets."""

    notify: Notify = None
    digest_interval: Annotated[float, duration_option("The time between digests, and between mails.")] = written("7d")
    mail_publishers: Annotated[
        bool, typer.Option("--mail-publishers", help="Mail each publisher about their own links.")
    ] = False
    smtp: Smtp = None
    mail_from: MailFrom = None
    public_url: PublicUrl = None

    def settings(self, monitor: "MonitorOptions", gateway: "GatewayOptions", web: "WebOptions") -> "NotifierSettings":
        """Raises DisthealthError for a value that cannot work."""
        from disthealth.errors import DisthealthError
        from disthealth_notifier.incidents.timing import Timing
        from disthealth_notifier.links import Links
        from disthealth_notifier.mail.server import MailSettings, sender_of, server_at
        from disthealth_notifier.notices.targets import targets_at
        from disthealth_notifier.settings import NotifierSettings

        server = server_at(self.smtp, web.ca_bundle) if self.smtp else None
        sender = sender_of(self.mail_from) if self.mail_from else None
        if self.mail_publishers and not (server and sender):
            raise DisthealthError("--mail-publishers needs a mail server (--smtp) and a sender (--mail-from).")
        return NotifierSettings(
            links=Links(page_url(self.public_url, gateway)),
            timing=Timing(monitor.interval, monitor.grace),
            digest_interval_s=self.digest_interval,
            targets=targets_at(self.notify or ()),
            mail=MailSettings(server=server, sender=sender) if self.mail_publishers and server and sender else None,
            policy=web.policy,
        )


def page_url(public_url: str | None, gateway: "GatewayOptions") -> str:
    """Without a slash at its end."""
    import socket

    from disthealth.errors import DisthealthError

    if not public_url:
        host = socket.gethostname() if gateway.host in ("0.0.0.0", "::") else gateway.host
        return f"http://{f'[{host}]' if ':' in host else host}:{gateway.port}"
    if not _PAGE_URL.fullmatch(url := public_url.strip().removesuffix("#/").rstrip("/")):
        raise DisthealthError(
            "--public-url must look like https://health.example.org or https://example.org/health: "
            "in ASCII, and without a login, a query or a fragment."
        )
    return url
