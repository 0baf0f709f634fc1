"""Starts the scheduler."""

from pathlib import Path

from disthealth.errors import DisthealthError
from disthealth_cli.up.wiring import Wiring
from disthealth_core.http.policy_file import PolicyFile
from disthealth_scheduler import service
from disthealth_scheduler.timing import Schedule


async def serve(wiring: Wiring) -> None:
    options, monitor = wiring.options, wiring.options.monitor
    schedule = Schedule(
        interval_s=monitor.interval,
        grace_s=monitor.grace,
        per_host=options.load.per_host,
        deep=monitor.deep,
        deep_cooldown_s=monitor.deep_cooldown,
        deep_budget_bytes=monitor.deep_budget,
    )
    cache = wiring.folder.caches / "scheduler.sqlite"
    await service.run(wiring.bus, schedule, cache, _policy(options.web.policy))


def _policy(path: Path | None) -> PolicyFile:
    """A changed header is a reason to probe again. A scheduler that runs apart need not be given the secrets."""
    try:
        return PolicyFile(path, with_headers=True)
    except DisthealthError:
        return PolicyFile(path)
