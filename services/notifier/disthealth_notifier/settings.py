"""What the command line gives the notifier."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class NotifierSettings:
    digest_interval_s: float = 7 * 86_400.0
