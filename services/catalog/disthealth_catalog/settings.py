"""How a source is read, and how much of it."""

import re
from dataclasses import dataclass
from typing import Annotated

from disthealth_core.content.findings import NotJudgedError
from disthealth_core.settings import option
from disthealth_core.text import in_bytes


class SourceLimitError(NotJudgedError):
    """A limit or a lack of ours. It ends the whole reading, also when it is met in a linked description."""


@dataclass(frozen=True, kw_only=True)
class SourceLimits:
    # For all pages together, before and after decompression. Belgium's 78,000 distributions are 318 MB.
    max_bytes: Annotated[int, option("The largest source, unpacked, all pages together.", "--max-source-size")] = (
        5 * 10**9
    )
    # CKAN gives 100 datasets a page. Each linked description counts as a page.
    max_pages: Annotated[int, option("The most pages and linked datasets of one source.", ge=1)] = 20_000
    max_distributions: Annotated[int, option("The most distributions of one source.", ge=1)] = 2_000_000
    max_wait_s: Annotated[
        float,
        option("The longest that one reading waits, in all, to try failed pages again.", "--max-source-wait", ge=0),
    ] = 1800.0
    language: Annotated[
        str | None,
        option(
            "The languages to prefer for titles and names, such as nl,fr. By default, the original.", metavar="TAGS"
        ),
    ] = None

    def __post_init__(self) -> None:
        if not all(re.fullmatch("[a-z]{2,3}(?:-[a-z0-9]{2,8})*", tag) for tag in self.languages):
            raise ValueError("--language takes language tags with commas between them, such as nl,fr.")

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple((self.language or "").lower().replace("_", "-").replace(",", " ").split())

    def require_size(self, size: int, verb: str = "is larger than") -> None:
        if size > self.max_bytes:
            raise SourceLimitError(f"It {verb} the limit of {in_bytes(self.max_bytes)} (--max-source-size).")

    def require_pages(self, pages: int) -> None:
        if pages > self.max_pages:
            raise SourceLimitError(f"It has more than the limit of {self.max_pages:,} pages (--max-pages).")

    def require_distributions(self, distributions: int) -> None:
        if distributions > self.max_distributions:
            limit = f"{self.max_distributions:,} distributions"
            raise SourceLimitError(f"It declares more than the limit of {limit} (--max-distributions).")
