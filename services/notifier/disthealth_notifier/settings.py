"""Whom to tell, and how."""

from dataclasses import dataclass
from typing import Annotated

from disthealth_core.settings import DAY_S, Cadence, option


@dataclass(frozen=True, kw_only=True, repr=False)
class Senders:
    """It has no repr, since its URLs hold secrets."""

    notify: Annotated[list[str] | None, option("Send notices to this Apprise URL. May be repeated.", metavar="URL")] = (
        None
    )
    smtp: Annotated[str | None, option("The mail server: smtp[s]://[user:password@]host[:port].", metavar="URL")] = None
    mail_from: Annotated[str | None, option("The sender of mail to publishers.", metavar="ADDRESS")] = None


@dataclass(frozen=True, kw_only=True, repr=False)
class NotifierSettings(Senders, Cadence):
    digest_interval_s: Annotated[float, option("The time between digests, and between mails.")] = 7 * DAY_S
    mail_publishers: Annotated[bool, option("Mail each publisher about their own links.", "--mail-publishers")] = False
