"""What a deep parse may cost. The defaults stand well above real dumps."""

import os
from dataclasses import dataclass

# Any small file may expand as it likes.
EXPANSION_ALLOWANCE_BYTES = 100_000_000
# The parser takes a few milliseconds for a chunk, and seconds for the largest JSON-LD node.
STUCK_CPU_S = 10.0


@dataclass(frozen=True, kw_only=True)
class ImportLimits:
    max_download_bytes: int = 100 * 10**9
    # Real dumps shrink 10 to 100 times; a run of blank lines shrinks 1,000 times under gzip.
    max_expansion: int = 750
    max_time_s: float = 24 * 3600.0
    # Processes that share a large RDF file.
    processes: int = min(os.cpu_count() or 1, 4)
