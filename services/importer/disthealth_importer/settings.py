"""What a deep parse may cost. The defaults stand well above real dumps."""

import os
from dataclasses import dataclass
from typing import Annotated

from disthealth_core.settings import DAY_S, option

# Any small file may expand as it likes.
EXPANSION_ALLOWANCE_BYTES = 100_000_000
# The parser takes a few milliseconds for a chunk, and seconds for the largest JSON-LD node.
STUCK_CPU_S = 10.0


@dataclass(frozen=True, kw_only=True)
class ImportLimits:
    imports: Annotated[int, option("Deep parses at once, in one process.", ge=1, le=64)] = 4
    parse_processes: Annotated[
        int | None, option("Processes that share a large RDF file. By default one for each core, up to 4.", ge=1, le=64)
    ] = None
    max_download_bytes: Annotated[int, option("The largest file to parse deeply.")] = 100 * 10**9
    # Real dumps shrink 10 to 100 times; a run of blank lines shrinks 1,000 times under gzip.
    max_expansion: Annotated[int, option("How many times an archive may expand, past 100 MB.", ge=1)] = 750
    max_time_s: Annotated[float, option("The time for one deep parse.", "--max-import-time")] = DAY_S

    @property
    def processes(self) -> int:
        return self.parse_processes or min(os.cpu_count() or 1, 4)
