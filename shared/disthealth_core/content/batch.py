"""Several shallow parses in one call to the sandbox, whose process should not have to import the HTTP client."""

from disthealth_core.content.findings import Parsed
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import Expected
from disthealth_core.content.shallow import parse_start

Arguments = tuple[bytes, bool, Expected, Contexts, bool]


def parse_starts(batch: list[Arguments]) -> list[Parsed]:
    return [parse_start(*arguments) for arguments in batch]
