"""How many notices and mails wait after a failed try. The notifier writes this, for the gateway's metrics."""

from disthealth_core.bus.connection import Bus
from disthealth_core.bus.key_value import KeyValueStore

# Under MAIL, or under the key of a target for notices.
UNDELIVERED = KeyValueStore("undelivered", int)
MAIL = "mail"


async def undelivered(bus: Bus) -> dict[str, int]:
    counts = await UNDELIVERED.all(bus)
    mails = counts.pop(MAIL, 0)
    return {"notice": sum(counts.values()), "mail": mails}


async def note_undelivered(bus: Bus, key: str, count: int) -> None:
    if count != (await UNDELIVERED.get(bus, key) or 0):
        await (UNDELIVERED.put(bus, key, count) if count else UNDELIVERED.delete(bus, key))
