"""The notifier's settings, checked and ready for use."""

from dataclasses import dataclass
from pathlib import Path

from disthealth.errors import DisthealthError
from disthealth_core.settings import WebSettings
from disthealth_notifier.incidents.timing import Timing
from disthealth_notifier.links import Links
from disthealth_notifier.mail.server import MailSettings, sender_of, server_at
from disthealth_notifier.notices.targets import Target, targets_at
from disthealth_notifier.settings import NotifierSettings


@dataclass(frozen=True, kw_only=True)
class Channels:
    links: Links
    timing: Timing
    digest_interval_s: float
    targets: tuple[Target, ...] = ()
    # Without these, no publisher is mailed.
    mail: MailSettings | None = None
    # Its rules may name another address for a publisher.
    policy: Path | None = None

    @classmethod
    def of(cls, settings: NotifierSettings, web: WebSettings, page_url: str) -> "Channels":
        """Raises DisthealthError for a value that cannot work."""
        server = server_at(settings.smtp, web.ca_bundle) if settings.smtp else None
        sender = sender_of(settings.mail_from) if settings.mail_from else None
        if settings.mail_publishers and not (server and sender):
            raise DisthealthError("--mail-publishers needs a mail server (--smtp) and a sender (--mail-from).")
        return cls(
            links=Links(page_url),
            timing=Timing(settings.interval_s, settings.grace_s),
            digest_interval_s=settings.digest_interval_s,
            targets=targets_at(settings.notify or ()),
            mail=MailSettings(server=server, sender=sender) if settings.mail_publishers and server and sender else None,
            policy=web.policy,
        )
