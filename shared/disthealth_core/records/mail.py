"""What the notifier and the gateway both know of mail: who has unsubscribed, and how much waits after a failed try.

The notifier puts a token in each mail, and the gateway takes it back. A token is a digest of the address and a random
secret, so a link shows no address and cannot be guessed from one.
The notifier writes the secrets and the gateway the refusals, so neither undoes the other.
"""

import re
import secrets
from datetime import UTC, datetime
from hashlib import sha256

from disthealth_core.bus.connection import Bus
from disthealth_core.records.store import Records

# On the gateway, followed by "/" and the token. A GET only asks, since mail scanners open links; a POST acts.
UNSUBSCRIBE_PATH = "/unsubscribe"

_TOKEN = re.compile(r"([0-9a-f]{20})([0-9a-f]{32})")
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


async def is_known_token(bus: Bus, token: str) -> bool:
    parts = _TOKEN.fullmatch(token)
    return parts is not None and secrets.compare_digest(await _SECRETS.get(bus, parts[1]) or "", parts[2])


async def unsubscribe(bus: Bus, token: str) -> bool:
    """False for a token that no mail carried. Doing it twice is harmless."""
    if is_known := await is_known_token(bus, token):
        await _REFUSALS.put(bus, token[:20], datetime.now(UTC))
    return is_known


async def resubscribe(bus: Bus, token: str) -> bool:
    """Undo `unsubscribe`. False for a token that no mail carried."""
    if is_known := await is_known_token(bus, token):
        await _REFUSALS.delete(bus, token[:20])
    return is_known


async def undelivered(bus: Bus) -> dict[str, int]:
    counts = await UNDELIVERED.all(bus)
    mails = counts.pop(MAIL, 0)
    return {"notice": sum(counts.values()), "mail": mails}


async def note_undelivered(bus: Bus, key: str, count: int) -> None:
    if count != (await UNDELIVERED.get(bus, key) or 0):
        await (UNDELIVERED.put(bus, key, count) if count else UNDELIVERED.delete(bus, key))
