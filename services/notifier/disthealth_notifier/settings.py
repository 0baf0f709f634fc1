"""What the command line gives the notifier."""

from dataclasses import dataclass
from pathlib import Path

from disthealth_notifier.incidents.timing import Timing
from disthealth_notifier.links import Links
from disthealth_notifier.mail.server import MailSettings
from disthealth_notifier.notices.targets import Target


@dataclass(frozen=True, kw_only=True)
class NotifierSettings:
    links: Links
    timing: Timing
    digest_interval_s: float
    targets: tuple[Target, ...] = ()
    # Without these, no publisher is mailed.
    mail: MailSettings | None = None
    # Its rules may name another address for a publisher.
    policy: Path | None = None
