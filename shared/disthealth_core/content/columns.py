"""The names and types of columns. No value of a cell is kept."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from posixpath import commonpath, dirname

from disthealth.documents import Column, ColumnType
from disthealth_core.text import tidy

# Types are judged from this many records of each table.
TYPED_RECORDS = 1000
# With these limits, the columns of a file take less than 100 kB in JSON.
MAX_COLUMNS = 500
_NAME_BYTES, _TABLE_NAME_BYTES = 90, 60
# The listed columns are chosen from at most this many.
KEPT_COLUMNS = 20_000
_LONGEST_TYPED_CHARS = 60

Columns = list[tuple[str, ColumnType]]

# What people and programs write for a value that is missing. A formula that was never calculated has none either.
_MISSING = re.compile(
    r"(?i)|n\.?/?[ad]\.?|n\.?v\.?t\.?|nan|nat|null|none|\\N|[-.:?/*\u2013\u2014\u2026]{1,5}|#[A-Z/0]+[!?]|#N/[AB]|=.*"
)
_SIGN = r"[-+\u2212]?"
_WHOLE = r"(?:0|[1-9]\d*)"
_GROUP = r"[ '\u2019]\d{3}"
_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"\d{4}"
# In English, Dutch, French, German, Spanish, Italian and Portuguese, whole or shortened.
_MONTH_NAME = (
    r"(?:jan|ene|gen|f[eé][bv]|m[aä]a?r|mrt|a[pvb]r|ma[yig]|mei|ju[nl]|jui[nl]|giu|lug|aug|ao[uû]|ago|se[pt]|o[ckut]t"
    r"|nov|d[eéi][cz])[^\W\d]{0,7}\.?"
)
_DATE = (
    rf"(?:{_YEAR}([-/.]){_MONTH}\1{_DAY}"
    rf"|{_DAY}([-/.]) ?{_MONTH}\2 ?{_YEAR}|{_MONTH}([-/]){_DAY}\3{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|(?=\d\d[-.]\d\d){_DAY}([-.]){_MONTH}\4\d\d"
    rf"|(?:[a-z]{{3}}, )?{_DAY}(?:\.|st|nd|rd|th|er)?[- /](?:de )?{_MONTH_NAME}[- /](?:de )?(?:{_YEAR}|\d\d)"
    rf"|{_MONTH_NAME} {_DAY}(?:st|nd|rd|th)?,? {_YEAR})"
)
_TIME = r"[0-2]?\d[:.h][0-5]\d(?:[:.][0-6]\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|CES?T|[-+]\d\d(?::?\d\d)?))?"
# A code with a leading zero and a telephone number fit none of these. One separator before three digits may be a
# decimal mark or not, so that is a number, as every integer is too. Programs write whole numbers with ".0".
_TYPES: dict[ColumnType, re.Pattern[str]] = {
    "integer": re.compile(
        rf"(?!\+\d{{8}}){_SIGN}(?:{_WHOLE}(?:[.,]0)?|[1-9]\d?\d?(?:(?:{_GROUP})+|(?:,\d{{3}}){{2,}}|(?:\.\d{{3}}){{2,}}))"
    ),
    "number": re.compile(
        rf"(?i){_SIGN}(?:(?:{_WHOLE}?[.,]\d+(?:e[-+]?\d+)?|{_WHOLE}e[-+]\d+)|inf(?:inity)?|∞"
        rf"|[1-9]\d?\d?(?:(?:{_GROUP})+[.,]|(?:,\d{{3}})+\.|(?:\.\d{{3}})+,)\d+)"
    ),
    "date": re.compile(f"(?i){_DATE}"),
    "datetime": re.compile(f"(?i){_DATE}(?:T|,? +){_TIME}"),
    "boolean": re.compile("(?i)true|false|yes|no|ja|nee|nein|oui|non|vrai|faux|waar|onwaar|wahr|falsch"),
}
_WIDER: dict[frozenset[ColumnType], ColumnType] = {
    frozenset({"integer", "number"}): "number",
    frozenset({"date", "datetime"}): "datetime",
}


def type_of(value: object) -> ColumnType | None:
    """Of a cell's text or a JSON value. None when the value is missing."""
    if isinstance(value, str):
        text = unquoted(value.strip())
        if len(text) > _LONGEST_TYPED_CHARS:
            return "string"
        text = text if text.isascii() else unicodedata.normalize("NFKC", text)
        for name, pattern in _TYPES.items():
            if pattern.fullmatch(text):
                return name
        return None if _MISSING.fullmatch(text) else "string"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "integer" if isinstance(value, int) or value.is_integer() else "number"
    return None if value is None else "string"


def wider(one: ColumnType | None, other: ColumnType | None) -> ColumnType | None:
    """The narrowest type that holds the values of both."""
    return one or other if one == other or not (one and other) else _WIDER.get(frozenset({one, other}), "string")


def type_of_all(texts: Iterable[str], known: ColumnType | None = None) -> ColumnType | None:
    """The narrowest type that holds these texts, and whatever had the type `known`."""
    rest = iter(texts)
    while known != "string":
        # Most texts have the type that is known already, and are passed over without running any Python.
        if (text := next(filterfalse(_TYPES[known].fullmatch, rest) if known else rest, None)) is None:
            break
        known = wider(known, type_of(text))
    return known


def unquoted(cell: str) -> str:
    """A table that is read without quoting may still have quotes around some of its cells."""
    return cell[1:-1] if cell.startswith('"') and cell.endswith('"') and cell.count('"') == 2 else cell


class FileColumns:
    """The tables of all the documents in a file."""

    def __init__(self) -> None:
        # Each with its member, and its own name if that member has several tables.
        self._tables: list[tuple[str, str, Columns]] = []
        self._kept = 0

    def add(self, member: str | None, tables: dict[str, Columns]) -> None:
        filled = {name: columns for name, columns in tables.items() if columns}
        for name, columns in filled.items():
            if self._kept < KEPT_COLUMNS:
                self._tables.append((member or "", name if len(filled) > 1 else "", columns))
                self._kept += len(columns)

    def listed(self) -> tuple[Column, ...]:
        """In the file's order. Past the limit, the first by name are listed, so that the order chooses none."""
        members = sorted({member for member, _, _ in self._tables})
        # A folder around them all is often named for the day of the export.
        folder = commonpath([dirname(f"/{member}") for member in members] or ["/"]).lstrip("/") + "/"
        columns, uses = [], Counter[tuple[str, str]]()
        for member, own_name, pairs in self._tables:
            # The attributes of a shapefile are known by the name of its layer.
            label = re.sub(r"(?i)\.dbf$", "", member.removeprefix(folder)) if len(members) > 1 else ""
            table = _shortened("/".join(filter(None, (label, own_name))), _TABLE_NAME_BYTES)
            for written, column_type in pairs:
                name = _shortened(written, _NAME_BYTES) or "unnamed"
                uses[table, name] += 1
                name += f" ({uses[table, name]})" if uses[table, name] > 1 else ""
                columns.append(Column(name=name, type=column_type, table=table or None))
        chosen = sorted(range(len(columns)), key=lambda at: (columns[at].table or "", columns[at].name))[:MAX_COLUMNS]
        return tuple(columns[at] for at in sorted(chosen))


def _shortened(name: str, limit_bytes: int) -> str:
    name = tidy(" ".join(unicodedata.normalize("NFC", name[:1000]).strip("\ufeff").split()), limit_bytes)
    while len(json.dumps(name, ensure_ascii=False).encode()) > limit_bytes + len('""'):
        name = name[:-2] + "…"
    return name
