"""How often a dataset is declared to be updated, in days."""

import re

from disthealth_catalog import vocabulary
from disthealth_catalog.graph import Graph
from disthealth_catalog.vocabulary import Node, is_blank, text_of, values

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
