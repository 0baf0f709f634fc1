"""Reading a CSW past its result window. GeoNetwork pages through the first 10,000 or 15,000 records of a query.

So the query is split, with constraints, into parts that each fit the window. Servers differ in which constraints they
understand, and some ignore one without a word, so each way to split is first tried with a part that must be empty.
"""

import re
import string
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from disthealth_catalog.iris import parameters_of, with_parameters
from disthealth_catalog.loading import PageLoader
from disthealth_catalog.settings import SourceLimitError
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.http.failures import RequestFailedError

# GeoNetwork 4.0 also stops counting there.
USUAL_WINDOWS = (10_000, 15_000)
_OGC = "http://www.opengis.net/ogc"
_ELEMENTS = {">=": "PropertyIsGreaterThanOrEqualTo", "<": "PropertyIsLessThan", "LIKE": "PropertyIsLike"}
_FILTER = re.compile(r"(.*?<([\w.-]+:|)Filter\b[^>]*)(?:/>|>(.*)</\2Filter>)\s*", re.DOTALL)
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_LONGEST_PREFIX = 60


class _Condition(NamedTuple):
    property: str
    operator: str
    literal: str


_Part = tuple[_Condition, ...]


class _Way(NamedTuple):
    empty: _Part
    whole: _Part
    split: Callable[[_Part], Iterator[_Part]]


def _period(start: datetime, end: datetime) -> _Part:
    return _Condition("Modified", ">=", start.strftime(_TIME)), _Condition("Modified", "<", end.strftime(_TIME))


def _halves(period: _Part) -> Iterator[_Part]:
    start, end = (datetime.fromisoformat(condition.literal) for condition in period)
    if seconds := (end - start).total_seconds() // 2:
        middle = start + timedelta(seconds=seconds)
        yield from (_period(start, middle), _period(middle, end))


def _starting(prefix: str) -> _Part:
    return (_Condition("Identifier", "LIKE", f"{prefix}%"),)


def _longer_prefixes(part: _Part) -> Iterator[_Part]:
    prefix = part[0].literal.removesuffix("%")
    if len(prefix) < _LONGEST_PREFIX:
        yield from (_starting(prefix + letter) for letter in f"{string.digits}{string.ascii_lowercase}-.:")


def _year(year: int) -> datetime:
    return datetime(year, 1, 1, tzinfo=UTC)


_WAYS = (
    _Way(_period(_year(1901), _year(1902)), _period(_year(1902), _year(2102)), _halves),
    _Way(_starting("no-record-has-this"), _starting(""), _longer_prefixes),
)


async def read_in_parts(
    loader: PageLoader, url: str, link: str | None, window: int, read: Callable[[str], Awaitable[None]]
) -> bool:
    """Whether every part could be read. Records that were read before are passed over."""

    async def count(part: _Part) -> int | None:
        """None when the server refuses the constraint."""
        try:
            download = await loader.download(with_parameters(_constrained(url, part), {"resultType": "hits"}))
            return (await loader.parse(download, described_at=link)).total
        except (NotJudgedError, RequestFailedError) as error:
            if not _is_refusal(error):
                raise
            # GeoNetwork 3 takes a query without matches for an error.
            return 0 if re.search(r"matching records\s*\(0 ", str(error)) else None

    async def is_read(part: _Part) -> bool:
        try:
            await read(_constrained(url, part))
        except (NotJudgedError, RequestFailedError) as error:
            if not _is_refusal(error):
                raise
            return False
        return True

    async def read_each(way: _Way, whole: _Part, expected: int) -> bool:
        found, is_whole = 0, True
        for part in way.split(whole):
            if (matched := await count(part)) is None:
                return False
            found += matched
            if matched > window or matched in USUAL_WINDOWS:
                is_whole &= await read_each(way, part, matched)
            elif matched:
                is_whole &= await is_read(part)
        return is_whole and found >= expected

    expected = await count(()) or window
    for way in _WAYS:
        if await count(way.empty) == 0 and await read_each(way, way.whole, expected):
            return True
    return False


def _is_refusal(error: Exception) -> bool:
    """A firewall may take a constraint for an attack, and answer with a 403 or a web page."""
    if isinstance(error, RequestFailedError):
        return error.status is not None and error.status <= 501 and error.status not in (408, 429)
    return not isinstance(error, SourceLimitError)


def _constrained(url: str, part: _Part) -> str:
    """With these conditions beside the user's own constraint, in the language of that."""
    if not part:
        return url
    given = parameters_of(url, is_form=True)
    own = given.get("constraint", "").strip()
    if found := _FILTER.fullmatch(own):
        conditions = (found[3] or "") + "".join(map(_as_element, part))
        all_of = f'<g:And xmlns:g="{_OGC}">{conditions}</g:And>' if found[3] or part[1:] else conditions
        return with_parameters(url, {"constraint": f"{found[1].removesuffix('/')}>{all_of}</{found[2]}Filter>"})
    terms = [f"({own})"] * bool(own) + [f"{name} {operator} '{literal}'" for name, operator, literal in part]
    version = given.get("constraint_language_version", "1.1.0")
    language = {"constraintLanguage": "CQL_TEXT", "constraint_language_version": version}
    return with_parameters(url, language | {"constraint": " AND ".join(terms)})


def _as_element(condition: _Condition) -> str:
    name = _ELEMENTS[condition.operator]
    pattern = ' wildCard="%" singleChar="_" escapeChar="\\"' * (condition.operator == "LIKE")
    operands = f"<PropertyName>{condition.property}</PropertyName><Literal>{condition.literal}</Literal>"
    return f'<{name} xmlns="{_OGC}"{pattern}>{operands}</{name}>'
