"""What a reader must know before trusting an answer from a running system."""

from datetime import UTC, datetime

from disthealth_cli.reports.table import when
from disthealth_core.bus.asking import ask
from disthealth_core.bus.connection import Bus
from disthealth_core.exports.wording import in_time
from disthealth_core.health.watch import ask_health
from disthealth_core.messages.health import SystemHealth
from disthealth_core.messages.queries import Overview, Summarise


async def notes(bus: Bus) -> list[str]:
    health = await ask_health(bus)
    if health is None:
        return []
    probed_at = None
    if not health.is_working:
        # The time of the last probe is the same under any filter, and this one leaves nothing to count.
        probed_at = (await ask(bus, Summarise(url="none"), Overview)).probed_at
    return in_words(health, probed_at, datetime.now(UTC))


def in_words(health: SystemHealth, probed_at: datetime | None, now: datetime) -> list[str]:
    lines = [f"Warning: {warning.message}" for warning in health.warnings]
    if health.is_working:
        return lines
    age = "Nothing has been probed yet."
    if probed_at:
        old = in_time(max((now - probed_at).total_seconds(), 0))
        age = f"These answers are at least {old} old: the last probe was at {when(probed_at)}."
    return [f"The monitor is not making progress. {health.cause} {age}", *lines]
