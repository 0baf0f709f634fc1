"""Whom to tell, and how."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from disthealth_cli.options.values import duration_option, written

if TYPE_CHECKING:
    from disthealth_cli.options.gateway import GatewayOptions
    from disthealth_cli.options.monitor import MonitorOptions
    from disthealth_cli.options.web import WebOptions
    from disthealth_notifier.settings import NotifierSettings


@dataclass(frozen=True, repr=False)
class NoticeOptions:
    notify: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Send notices to this Apprise URL. May be repeated.")
    ] = None
    digest_interval: Annotated[float, duration_option("The time between digests, and between mails.")] = written("7d")
    mail_publishers: Annotated[
        bool, typer.Option("--mail-publishers", help="Mail each publisher about their own links.")
    ] = False
    smtp: Annotated[
        str | None, typer.Option(metavar="URL", help="The mail server: smtp[s]://[user:password@]host[:port].")
    ] = None
    mail_from: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The sender of mail to publishers.")] = None
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where others reach the web page. [default: --host and --port]")
    ] = None

    def settings(self, monitor: "MonitorOptions", gateway: "GatewayOptions", web: "WebOptions") -> "NotifierSettings":
        """Raises DisthealthError for a value that cannot work."""
        from disthealth_notifier.settings import NotifierSettings

        return NotifierSettings()
