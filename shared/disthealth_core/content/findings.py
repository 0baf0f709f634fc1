"""How a parse ends. Only InvalidError blames the file."""

from msgspec import Struct

from disthealth.verdicts import Finding


class InvalidError(Exception):
    """The file breaks its grammar, or its archive is damaged."""

    def __init__(self, reason: str, line: int | None = None, excerpt: str | None = None) -> None:
        super().__init__(reason, line, excerpt)
        self.reason, self.line, self.excerpt = reason, line, excerpt

    def __str__(self) -> str:
        place = f"on line {self.line}: " if self.line else ""
        return f"{place}{self.reason.rstrip('.')}." + (f" It reads: {self.excerpt}" if self.excerpt else "")


class NotJudgedError(Exception):
    """One of our limits, or a gap in a library."""


class KilledError(NotJudgedError):
    """Something outside ended the parser's process, so another try may well succeed."""


class NeedsWholeFileError(NotJudgedError):
    """A zip that can only be read from its index, which stands at its end."""


class CutError(Exception):
    """We stopped reading. Raised in place of the end of the input, so that no parser takes it for one."""


class MissingContextError(Exception):
    """The parser makes no requests: its caller fetches this JSON-LD context, and runs it again."""


class Parsed(Struct, frozen=True):
    finding: Finding
    message: str | None = None
    triples: int = 0
    # Reading on could not change the finding.
    conclusive: bool = False
    # Of the decoded start of the file. It is `settled` when more bytes could not change it.
    digest: str | None = None
    settled: bool = False
