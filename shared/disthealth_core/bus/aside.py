"""Messages that could not be used, kept with their reason for an operator to list."""

import logging
from datetime import UTC, datetime

import msgspec

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import store
from disthealth_core.messages.events import encode
from disthealth_core.text import tidy

KEPT_CHARS = 64_000

log = logging.getLogger("disthealth.bus")


class SetAside(Value, frozen=True, kw_only=True):
    time: Time
    subject: str
    reason: str
    message: str


async def set_aside(bus: Bus, key: str, subject: str, payload: bytes, reason: str) -> None:
    """A message set aside twice under one `key` is listed once."""
    # JSON may escape its slashes, which would hide a URL's login from `tidy`.
    text = tidy(payload.decode(errors="backslashreplace").replace("\\/", "/"), KEPT_CHARS)
    note = SetAside(time=datetime.now(UTC), subject=tidy(subject), reason=tidy(reason), message=text)
    log.warning("Set aside a message on %s: %s (see `disthealth set-aside`)", note.subject, note.reason)
    await store(bus.patient, f"{names.ASIDE}.{key}", encode(note))


async def list_set_aside(bus: Bus) -> list[SetAside]:
    batches = read(bus, names.SET_ASIDE, subject=f"{names.ASIDE}.>")
    return [msgspec.json.decode(entry.payload, type=SetAside) async for batch in batches for entry in batch]
