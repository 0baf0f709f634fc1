"""What the command line gives the notifier."""

from dataclasses import dataclass
from pathlib import Path

from disthealth_notifier.links import Links
from disthealth_notifier.mail.server import MailSettings
from disthealth_notifier.notices.targets import Target

_DAY_S = 86_400.0


@dataclass(frozen=True, kw_only=True)
class NotifierSettings:
    links: Links
    # How often the scheduler probes, and how long it forgives a failure.
    interval_s: float = _DAY_S
    grace_s: float = 7 * _DAY_S
    digest_interval_s: float = 7 * _DAY_S
    targets: tuple[Target, ...] = ()
    # Without these, no publisher is mailed.
    mail: MailSettings | None = None
    # Its rules may name another address for a publisher.
    policy: Path | None = None
