"""Filters as SQL. `d` is a distribution and `c` its group. Only fixed text goes into a statement; values are bound."""

from dataclasses import dataclass, field
from urllib.parse import unquote

from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Filters, spellings_of
from disthealth_core.messages.queries import BadQueryError, Search, Section
from disthealth_rollup.store.datasets import IS_OVERDUE
from disthealth_rollup.store.encoding import milliseconds
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.words import plain, terms_of
from disthealth_rollup.views.data_warnings import COLUMNS_REMOVED, OVERDUE, RECORDS_DROPPED

# Each filter that a group decides. A condition is tested as it was at the time, and an owner as it is now.
_CONDITIONS = {
    **{name: f"c.{name} = :{name}" for name in ("state", "label", "outcome", "problem", "failing", "format")},
    "warning": "EXISTS (SELECT 1 FROM json_each(c.warnings) WHERE value = :warning)",
}
_OWNERS = {
    "host": "c.host = :host",
    "high_value": "c.high_value = :high_value",
    "publisher": "c.number IN (SELECT group_id FROM group_publishers WHERE key = :publisher OR name = :namesake)",
    "source": "c.number IN (SELECT group_id FROM group_sources WHERE source = :source)",
}
# Where rows come first, each is tested by itself: listing a large source's groups would take longer.
_FOR_EACH_ROW = {"source": "EXISTS (SELECT 1 FROM group_sources WHERE source = :source AND group_id = c.number)"}
# Null when no monitored distribution has this publisher.
PUBLISHER_NAME = """
    SELECT max(ifnull(name, key)) FROM group_publishers JOIN distribution_groups ON number = group_id
    WHERE key = :publisher AND size > 0"""
_IN_DATASETS = "d.number IN (SELECT distribution FROM datasets CROSS JOIN memberships ON dataset = number WHERE {})"
_LOST_DATA = f"EXISTS (SELECT 1 FROM json_each(c.warnings) WHERE value IN ('{COLUMNS_REMOVED}', '{RECORDS_DROPPED}'))"
_AT_URLS = """
    SELECT number FROM json_each(:{0}) CROSS JOIN distributions ON url = value
    UNION ALL SELECT number FROM json_each(:{0}) CROSS JOIN distributions ON url_key = value"""
# For each list of a report: its condition on the group, and what it asks of the distribution by a scan or a lookup.
_SECTIONS: dict[Section, tuple[str, str | None, str | None]] = {
    "newlyBroken": ("c.state = 'unusable'", "d.broken_at >= :start", None),
    "stillBroken": ("c.state = 'unusable'", "d.broken_at < :start", None),
    "failing": ("c.failing", None, None),
    "mended": (
        "c.state != 'unusable'",
        None,
        "d.number IN (SELECT number FROM distributions WHERE mended_at >= :start)",
    ),
    "lostData": (_LOST_DATA, None, None),
    "overdue": ("true", None, _IN_DATASETS.format(IS_OVERDUE)),
}
BY_GROUP = "distribution_groups c CROSS JOIN distributions d INDEXED BY by_group ON d.group_id = c.number"
BY_ROW = "distributions d NOT INDEXED CROSS JOIN distribution_groups c ON c.number = d.group_id"
# Reading a row through an index costs about as much as scanning this many.
_SCANNED_PER_LOOKUP = 6
_FEW = 5000


@dataclass
class SqlFilter:
    # On `c`: how it is doing, which changes with time.
    conditions: list[str] = field(default_factory=list)
    # On `c`: whose it is.
    owners: dict[str, str] = field(default_factory=dict)
    # On `d`: those that name their rows through an index, and those that must look at every row.
    lookups: list[str] = field(default_factory=list)
    scans: list[str] = field(default_factory=list)
    values: dict[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, reader: ReadConnection, filters: Filters) -> "SqlFilter":
        self = cls(values={name: getattr(filters, name) for name in (*_CONDITIONS, *_OWNERS, "dataset")})
        if filters.warning == OVERDUE:
            self.values["warning"] = None
            self.lookups.append(_IN_DATASETS.format(IS_OVERDUE))
        self.conditions += (term for name, term in _CONDITIONS.items() if self.values[name] is not None)
        self.owners = {name: term for name, term in _OWNERS.items() if self.values[name] is not None}
        if filters.host is not None:
            self.values["host"] = filters.host.lower()
        if filters.publisher is not None:
            # A name is all that a publisher without an IRI has, so it stands for no namesakes while that one exists.
            self.values["namesake"] = None if reader.value(PUBLISHER_NAME, self.values) else filters.publisher
        if filters.dataset is not None:
            self.lookups.append(_IN_DATASETS.format("key = :dataset"))
        if filters.url is not None:
            self._at("url", (filters.url,))
        for number, term in enumerate(terms := terms_of(filters.q or "")):
            # A URL copied from a browser is percent-encoded, whichever way the catalogue spells it.
            spellings = {f"term{number}_{n}": one for n, one in enumerate(sorted({term, plain(unquote(term)) or term}))}
            self.scans.append(f"({' OR '.join(f'instr(d.words, :{name})' for name in spellings)})")
            self.values |= spellings
        if isinstance(filters, Search):
            self._add_search(filters)
        if terms and not self.lookups and self.tables(reader) == BY_ROW:
            self._scan_once(reader, terms)
        return self

    @property
    def of_groups(self) -> str:
        """Holds for the groups of the monitored distributions that may fit."""
        return " AND ".join(["c.size > 0", *self.conditions, *self.owners.values()])

    def where(self, tables: str = BY_GROUP) -> str:
        owners = (term if tables == BY_GROUP else _FOR_EACH_ROW.get(name, term) for name, term in self.owners.items())
        return " AND ".join([*self.lookups, *self.scans, "c.size > 0", *self.conditions, *owners])

    @property
    def names_distributions(self) -> bool:
        return bool(self.lookups or self.scans or self.owners)

    def tables(self, reader: ReadConnection) -> str:
        """`d` and `c`, joined in the order that reads the least. SQLite cannot know the sizes of the groups."""
        if self.lookups:
            return BY_ROW
        fitting = reader.value(f"SELECT total(size) FROM distribution_groups c WHERE {self.of_groups}", self.values)
        return BY_GROUP if fitting * _SCANNED_PER_LOOKUP < row_count(reader) else BY_ROW

    def counted(self, reader: ReadConnection) -> tuple[str, dict[str, object]]:
        """A table like `distribution_groups` in which `fitting` counts those that fit, and the values for it."""
        if not (self.lookups or self.scans):
            return f"(SELECT *, size AS fitting FROM distribution_groups c WHERE {self.of_groups})", self.values

        def count() -> str:
            found = (
                f"SELECT d.group_id, count(*) AS n FROM {self.tables(reader)} WHERE {self.where()} GROUP BY +d.group_id"
            )
            return str(reader.value(f"SELECT json_group_object(cast(group_id AS TEXT), n) FROM ({found})", self.values))

        table = """(
            SELECT c.*, value AS fitting
            FROM json_each(:counted) CROSS JOIN distribution_groups c ON number = cast(key AS INT))"""
        return table, self.values | {"counted": reader.reusing((self.where(), *self.values.values()), count)}

    def of_past(self, *columns: str) -> str:
        """Holds for a row of the journal, joined with its group `c`, whose distribution is in one of the columns.

        Conditions are tested as they were then. Owners are tested as they are now, so that a publisher's past
        goes with it when it gets an IRI or a new name.
        """
        terms = list(self.conditions)
        if whose := " AND ".join([*self.lookups, *self.scans, *self.owners.values()]):
            tables = BY_GROUP if self.owners and not self.lookups else BY_ROW
            fitting = f"(SELECT d.number FROM {tables} WHERE {whose})"
            terms.append(f"({' OR '.join(f'{column} IN {fitting}' for column in columns)})")
        return " AND ".join(terms) or "true"

    def _scan_once(self, reader: ReadConnection, terms: list[str]) -> None:
        """Words have no index, since any part of one must be found. Where few rows have them, those are noted."""
        has_words = " AND ".join(self.scans[: len(terms)])
        found = f"SELECT number FROM distributions d NOT INDEXED WHERE {has_words} LIMIT {_FEW + 1}"
        select = f"SELECT iif(count(*) > {_FEW}, NULL, json_group_array(number)) FROM ({found})"
        if numbers := reader.reusing(("words", *terms), lambda: reader.value(select, self.values)):
            self.lookups.append("d.number IN (SELECT value FROM json_each(:with_words))")
            self.values["with_words"] = numbers

    def _add_search(self, search: Search) -> None:
        for name, ids in (("id", None if search.id is None else (search.id,)), ("ids", search.ids)):
            if ids is not None:
                found = f"SELECT number FROM json_each(:{name}) CROSS JOIN distributions i ON i.id = value"
                self.lookups.append(f"d.number IN ({found})")
                self.values[name] = encode(ids).decode()
        if search.urls is not None:
            self._at("urls", search.urls)
        if search.section:
            if search.start is None:
                raise BadQueryError("A section of a report needs the start of its period.")
            condition, scan, lookup = _SECTIONS[search.section]
            self.conditions.append(condition)
            self.scans += filter(None, [scan])
            self.lookups += filter(None, [lookup])
            self.values["start"] = milliseconds(search.start)

    def _at(self, name: str, urls: tuple[str, ...]) -> None:
        self.lookups.append(f"d.number IN ({_AT_URLS.format(name)})")
        self.values[name] = encode([key for url in urls for key in spellings_of(url)]).decode()


def row_count(reader: ReadConnection) -> int:
    """Near enough for a plan: it includes the withdrawn."""
    return reader.value("SELECT max(number) FROM distributions", {}) or 0
