"""How often each distribution is probed and parsed."""

from dataclasses import dataclass
from typing import Annotated

from disthealth_core.settings import DAY_S, Cadence, HostLoad, option


@dataclass(frozen=True, kw_only=True)
class Schedule(Cadence, HostLoad):
    deep: Annotated[bool, option("Parse whole files; or leave that to an outside importer.")] = True
    deep_cooldown_s: Annotated[float, option("The least time between two deep parses of one file.")] = DAY_S
    deep_budget_bytes: Annotated[int, option("How much to download for deep parses from one host in a day.")] = 10**10
