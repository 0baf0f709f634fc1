"""The one list of services.

Each has a module of its name in `starters`, with a coroutine `serve(wiring)` that sends heartbeats under that name.
The module may also have `check(options)`, which is called before anything starts.
"""

from typing import NamedTuple


class Service(NamedTuple):
    # Under `up`. Probes and imports would starve the rollup if they shared its process.
    has_own_process: bool = False
    only_when_deep: bool = False


SERVICES = {
    "rollup": Service(),
    "scheduler": Service(),
    "catalog": Service(),
    "probe": Service(has_own_process=True),
    "importer-listener": Service(),
    "importer": Service(has_own_process=True, only_when_deep=True),
    "notifier": Service(),
    "gateway": Service(),
}


def needed(*, deep: bool) -> list[str]:
    return [name for name, service in SERVICES.items() if deep or not service.only_when_deep]
