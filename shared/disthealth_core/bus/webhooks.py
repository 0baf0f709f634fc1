"""Webhooks as they are kept. The routes write the one store and the sender the other, so neither undoes the other."""

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.key_value import KeyValueStore
from disthealth_core.bus.selection import Selection


class Hook(Value, frozen=True, kw_only=True):
    url: str
    login: str | None = None
    secret: str
    selection: Selection
    created_at: Time
    # The last change before it was registered.
    after: int


class DeliveryProgress(Value, frozen=True, kw_only=True):
    """Every wanted change up to the sequence `position` was taken. The rest tells of the attempts at the next."""

    position: int
    failures: int = 0
    failing_since: Time | None = None
    error: str | None = None


HOOKS = KeyValueStore("webhook", Hook)
PROGRESS = KeyValueStore("webhook-progress", DeliveryProgress)


async def hooks_with_progress(bus: Bus) -> list[tuple[str, Hook, DeliveryProgress]]:
    """Oldest first."""
    hooks, progress = await HOOKS.all(bus), await PROGRESS.all(bus)
    by_age = sorted(hooks.items(), key=lambda item: item[1].created_at)
    return [(key, hook, progress.get(key) or DeliveryProgress(position=hook.after)) for key, hook in by_age]
