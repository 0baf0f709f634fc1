"""The usability rule: reachability and validity, rolled up into usable, unusable or unknown.

Importing this loads no network, bus or RDF library. The other public modules are
`disthealth.documents`, `disthealth.client` and `disthealth.errors`.
"""

from disthealth.rule import Reachability, Usability, ValidityVerdict, usability
from disthealth.verdicts import (
    DataDumpProbeResult,
    ImportFailed,
    ImportSuccessful,
    NetworkError,
    ShallowParse,
    SparqlProbeResult,
    import_outcome_to_verdict,
    probe_result_to_verdict,
)

__all__ = [
    "DataDumpProbeResult",
    "ImportFailed",
    "ImportSuccessful",
    "NetworkError",
    "Reachability",
    "ShallowParse",
    "SparqlProbeResult",
    "Usability",
    "ValidityVerdict",
    "import_outcome_to_verdict",
    "probe_result_to_verdict",
    "usability",
]
