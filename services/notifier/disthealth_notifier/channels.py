"""The notifier's settings, checked and ready for use."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, urlencode

from disthealth.documents import Dataset
from disthealth.errors import DisthealthError
from disthealth_core.messages.incidents import Timing
from disthealth_core.records.mail import UNSUBSCRIBE_PATH
from disthealth_core.settings import WebSettings
from disthealth_notifier.mail.smtp import MailSettings, sender_of, server_at
from disthealth_notifier.notices.targets import Target, targets_at
from disthealth_notifier.settings import NotifierSettings


@dataclass(frozen=True)
class Links:
    """Addresses on the gateway, as others reach it."""

    # Without a slash at its end.
    public_url: str

    def distribution(self, distribution: str, own: Sequence[Dataset] = ()) -> str:
        """With the reader's `own` datasets, the page of a shared URL is titled with theirs."""
        publisher = own and (own[0].publisher_iri or own[0].publisher)
        return f"{self.public_url}/#/distributions/{distribution}" + (
            f"?{urlencode({'publisher': publisher})}" if publisher else ""
        )

    def publisher(self, iri_or_name: str) -> str:
        return f"{self.public_url}/#/publishers/{quote(iri_or_name, safe='')}"

    def dataset(self, iri: str) -> str:
        return f"{self.public_url}/#/datasets/{quote(iri, safe='')}"

    def host(self, host: str) -> str:
        return f"{self.public_url}/#/distributions?host={quote(host, safe='')}"

    def incidents(self) -> str:
        return f"{self.public_url}/#/incidents"

    def overview(self) -> str:
        return f"{self.public_url}/"

    def unsubscribe(self, token: str) -> str:
        return f"{self.public_url}{UNSUBSCRIBE_PATH}/{token}"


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


def seconds_until(moment: datetime, at_most_s: float) -> float:
    """Only the wall clock outlives a restart. The bound keeps a clock that was set back from putting work off."""
    return min(max((moment - datetime.now(UTC)).total_seconds(), 0.0), at_most_s)
