"""A distribution's date, size, checksum and access rights. A value that makes no sense is left out."""

import re
from datetime import UTC, datetime

from disthealth_catalog import vocabulary
from disthealth_catalog.spool import Graph
from disthealth_catalog.vocabulary import Node, is_blank, text_of, values

# xsd:gYear, xsd:gYearMonth, and xsd:date with a time zone.
_SHORT_DATE = re.compile(r"(\d{4})(-\d\d)?(-\d\d)?(Z|[+-]\d\d:\d\d)?")
_SIZE = re.compile(r"\+?([0-9]{1,15})(?:\.0*)?")
_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128, "sha3_256": 64}
_ALGORITHM = re.compile(r"(?:.*[#_/])??(md5|sha(?:1|224|256|384|512|3_256))")
# The terms of the EU's access-right table, data.json, INSPIRE, OpenAIRE and COAR.
_NOT_PUBLIC = re.compile(
    r"(?:.*[/#:])?(?:non[-_ ]?public|restricted(?:[ _]public| ?access)?|sensitive|confidential|private"
    r"|(?:closed|embargoed) ?access|inspire_directive_article13_1[a-h]|c_16ec|c_f1cf|c_14cb)/?"
)


def modified_of(node: Node) -> datetime | None:
    if not (terms := values(node, vocabulary.MODIFIED)):
        return None
    return max(filter(None, (_date(text_of(term).strip()) for term in terms)), default=None)


def size_of(node: Node) -> int | None:
    if not (terms := values(node, vocabulary.SIZE)):
        return None
    sizes = (_SIZE.fullmatch(text_of(term).strip()) for term in terms)
    return max((int(size[1]) for size in sizes if size), default=None)


def checksum_of(graph: Graph, node: Node) -> str | None:
    """Of several, the longest, which is that of the strongest algorithm."""
    if vocabulary.CHECKSUM not in node and vocabulary.SHA256 not in node:
        return None
    pairs = [("sha256", text_of(term)) for term in node.get(vocabulary.SHA256, ())]
    for checksum in map(graph.node, node.get(vocabulary.CHECKSUM, ())):
        for algorithm in checksum.get(vocabulary.ALGORITHM, ())[:5]:
            if named := _ALGORITHM.fullmatch(text_of(algorithm).strip().lower().replace("sha-", "sha")[-100:]):
                pairs += [(named[1], text_of(term)) for term in checksum.get(vocabulary.CHECKSUM_VALUE, ())]
    written = ((name, digits.strip().lower()) for name, digits in pairs)
    sound = [f"{name}:{digits}" for name, digits in written if re.fullmatch(f"[0-9a-f]{{{_HEX_DIGITS[name]}}}", digits)]
    return max(sound, key=lambda one: (len(one), one), default=None)


def is_restricted(graph: Graph, node: Node) -> bool | None:
    """None when the node says nothing about access."""
    if vocabulary.ACCESS_RIGHTS not in node:
        return None
    terms = node[vocabulary.ACCESS_RIGHTS]
    labels = [label for term in terms for label in values(graph.node(term), vocabulary.VALUE)]
    texts = (text_of(term).strip().lower()[-200:] for term in (*terms, *labels) if not is_blank(term))
    return any(map(_NOT_PUBLIC.fullmatch, texts))


def _date(text: str) -> datetime | None:
    if short := _SHORT_DATE.fullmatch(text):
        text = f"{short[1]}{short[2] or '-01'}{short[3] or '-01'}T00:00:00{short[4] or ''}"
    try:
        date = datetime.fromisoformat(text)
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


_HOUR, _MONTH, _YEAR = 1 / 24, 30, 365
# The codes of the EU's frequency table, Dublin Core's and ISO 19115's, and the words that CKAN portals offer, without
# case or punctuation. "Continuous" is absent: it promises changes as they come, and a register may have none for weeks.
_WORDS = {
    _HOUR / 60: "1min",
    _HOUR / 12: "5min",
    _HOUR / 6: "10min",
    _HOUR / 4: "15min",
    _HOUR / 2: "30min",
    _HOUR: "hourly",
    2 * _HOUR: "bihourly",
    3 * _HOUR: "trihourly",
    0.5: "12hrs daily2 semidaily",
    1: "daily everyday",
    7 / 5: "weekly5",
    7 / 3: "weekly3 threetimesaweek",
    7 / 2: "weekly2 semiweekly",
    7: "weekly everyweek",
    10: "monthly3 threetimesamonth",
    # In everyday English, biweekly and bimonthly may also mean twice as often. The longer period accuses nobody.
    14: "biweekly fortnightly",
    15: "monthly2 semimonthly",
    _MONTH: "monthly everymonth",
    2 * _MONTH: "bimonthly",
    91: "quarterly",
    122: "annual3 threetimesayear",
    183: "annual2 semiannual semiannually biannual biannually halfyearly",
    _YEAR: "annual annually yearly everyyear",
    2 * _YEAR: "biennial biennially",
    3 * _YEAR: "triennial",
    4 * _YEAR: "quadrennial",
    5 * _YEAR: "quinquennial",
    10 * _YEAR: "decennial",
    20 * _YEAR: "bidecennial",
    30 * _YEAR: "tridecennial",
}
_DAYS = {word: days for days, words in _WORDS.items() for word in words.split()}
_NUMBER = r"(?:(\d{1,6}(?:\.\d{1,6})?|\.\d{1,6})%s)?"
# ISO 8601, with or without the repetition that data.json puts before it.
_DURATION = re.compile(
    r"(?:R\d*/(?:[^/]+/)?)?P{}(?:T{})?".format(*("".join(_NUMBER % unit for unit in part) for part in ("YMWD", "HMS")))
)
_UNITS = (_YEAR, _MONTH, 7, 1, _HOUR, _HOUR / 60, _HOUR / 3600)
# What data.json prescribes for "continuously updated".
_CONTINUOUS = "R/PT1S"


def frequency_of(graph: Graph, dataset: Node) -> float | None:
    """Of several, the longest period. None when any of them is irregular or unknown."""
    periods = []
    for term in dataset.get(vocabulary.FREQUENCY, ()):
        own = None if is_blank(term) else days_in(text_of(term))
        labels = (days_in(text_of(label)) for label in values(graph.node(term), vocabulary.VALUE))
        if (period := own or next(filter(None, labels), None)) is None:
            return None
        periods.append(period)
    return max(periods, default=None)


def days_in(spelling: str) -> float | None:
    text = spelling.strip()[-200:].upper()
    if text == _CONTINUOUS:
        return None
    if duration := _DURATION.fullmatch(text):
        days = sum(float(number or 0) * unit for number, unit in zip(duration.groups(), _UNITS, strict=True))
    else:
        days = _DAYS.get(re.sub(r"[\s_-]", "", re.split("[/#:]", text.rstrip("/"))[-1]).lower(), 0)
    return round(float(days), 6) or None
