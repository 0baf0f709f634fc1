"""What is remembered of mail: what each contact was told, who has unsubscribed, and how much waits after a failed try.

All that concerns a contact is kept under `recipient_key`, a digest of the address, and never holds the address.

The notifier puts a token in each mail, and the gateway takes it back. A token is a digest of the address and a random
secret, so a link shows no address and cannot be guessed from one.
The notifier writes the secrets and the gateway the refusals, so neither undoes the other.
"""

import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256

from msgspec import field
from msgspec.structs import replace

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus.connection import Bus
from disthealth_core.records.store import Records

# On the gateway, followed by "/" and the token. A GET only asks, since mail scanners open links; a POST acts.
UNSUBSCRIBE_PATH = "/unsubscribe"

_TOKEN = re.compile(r"([0-9a-f]{20})([0-9a-f]{32})")
_CONDITIONS = ("broken", "unreachable", "invalid", "failing")


class LastMail(Value, frozen=True, kw_only=True):
    """The ids of the distributions that were in trouble at a contact's last mail, and the warnings so far."""

    unreachable: tuple[str, ...] = ()
    invalid: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    # Unreachable or invalid: release 1.1.0 did not note which.
    broken: tuple[str, ...] = ()
    # Set when there were too many: higher ids are not listed, and are judged by when their trouble began.
    listed_up_to: str | None = None
    # By a digest of each warning: the last day on which it stood, as an ordinal.
    warned: dict[str, int] = field(default_factory=dict)
    mailed_at: Time | None = None
    round: int = 0

    @property
    def conditions(self) -> dict[str, str]:
        return {key: condition for condition in _CONDITIONS for key in getattr(self, condition)}

    def with_conditions(self, conditions: Mapping[str, str]) -> "LastMail":
        lists = {name: tuple(sorted(key for key in conditions if conditions[key] == name)) for name in _CONDITIONS}
        return replace(self, **lists)


class LastRound(Value, frozen=True, kw_only=True):
    """Round 0 is the moment at which mail was first switched on."""

    number: int
    ended_at: Time
    # The name in the mails' From, for the page on which people unsubscribe.
    sender_name: str = ""


LAST_MAILS = Records("mail-told", LastMail)
ROUNDS, LAST = Records("mail-round", LastRound), "last"
_SECRETS = Records("mail-secret", str)
_REFUSALS = Records("mail-refusal", datetime)
# Under MAIL, or under the key of a target for notices.
UNDELIVERED = Records("undelivered", int)
MAIL = "mail"


def recipient_key(address: str) -> str:
    return sha256(address.casefold().encode()).hexdigest()[:20]


async def token_for(bus: Bus, address: str) -> str:
    """The same in every mail, so the link in an old one still works."""
    key = recipient_key(address)
    secret = await _SECRETS.get(bus, key)
    if secret is None:
        secret = secrets.token_hex(16)
        await _SECRETS.put(bus, key, secret)
    return key + secret


async def is_unsubscribed(bus: Bus, address: str) -> bool:
    return await _REFUSALS.get(bus, recipient_key(address)) is not None


async def is_subscribed(bus: Bus, token: str) -> bool | None:
    """None for a token that no mail carried."""
    parts = _TOKEN.fullmatch(token)
    if parts is None or not secrets.compare_digest(await _SECRETS.get(bus, parts[1]) or "", parts[2]):
        return None
    return await _REFUSALS.get(bus, parts[1]) is None


async def set_subscribed(bus: Bus, token: str, wanted: bool) -> bool:
    """False for a token that no mail carried. Doing it twice is harmless."""
    present = await is_subscribed(bus, token)
    if present is not None and present != wanted:
        await (_REFUSALS.delete(bus, token[:20]) if wanted else _REFUSALS.put(bus, token[:20], datetime.now(UTC)))
    return present is not None


async def undelivered(bus: Bus) -> dict[str, int]:
    counts = await UNDELIVERED.all(bus)
    mails = counts.pop(MAIL, 0)
    return {"notice": sum(counts.values()), "mail": mails}


async def note_undelivered(bus: Bus, key: str, count: int) -> None:
    if count != (await UNDELIVERED.get(bus, key) or 0):
        await (UNDELIVERED.put(bus, key, count) if count else UNDELIVERED.delete(bus, key))
