"""Counts of the distributions that fit: by condition, host, publisher and format."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Raw
from msgspec.structs import replace

from disthealth.documents import Summary, Tally
from disthealth_core.exports.summary import Condition, summary_of
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import ListTallies, Page, Search
from disthealth_rollup.store.answers.paging import PAGE_BYTES, Integer, page_of, place_in
from disthealth_rollup.store.answers.selection import SqlFilter
from disthealth_rollup.store.encoding import time_at
from disthealth_rollup.store.reading import ReadConnection, Values
from disthealth_rollup.store.words import plain, terms_of
from disthealth_rollup.views.data_warnings import OVERDUE

T = TypeVar("T", bound=Tally)
_SUMS = """sum(fitting), sum(fitting * (state = 'usable')), sum(fitting * (state = 'unusable')), sum(fitting * failing),
    sum(fitting * (failing OR state = 'unusable'))"""
_TALLIES = {
    "host": f"SELECT host, NULL, {_SUMS} FROM {{}} WHERE host != '' GROUP BY +host",
    "format": f"SELECT format, NULL, {_SUMS} FROM {{}} WHERE format != '' GROUP BY format",
    "publisher": f"""
        SELECT ifnull(max(name), p.key), max(iri), {_SUMS}
        FROM {{}} k CROSS JOIN group_publishers p ON p.group_id = k.number GROUP BY +p.key""",
}
_FIGURES: dict[str, Callable[[Tally], tuple[float, ...]]] = {
    "total": lambda one: (one.total,),
    "usable": lambda one: (one.usable, one.total),
    "unusable": lambda one: (one.unusable, one.troubled, one.total),
    "failing": lambda one: (one.failing, one.unusable, one.total),
    "troubled": lambda one: (one.troubled, one.unusable, one.total),
    "share": lambda one: (one.troubled / one.total, one.total),
}


def summary(reader: ReadConnection, filters: Filters) -> Summary:
    def count() -> Summary:
        table, values = SqlFilter.of(reader, filters).counted(reader)
        select = (
            f"SELECT state, label, outcome, problem, failing, sum(fitting) FROM {table} GROUP BY +state, 2, 3, 4, 5"
        )
        rows = reader.rows(tuple[str, str, str | None, str | None, int, int], select, values)
        conditions = [(Condition(*row[:4], failing=bool(row[4])), row[5]) for row in rows]
        publishers, hosts, formats = (_tallies(reader, by, table, values) for by in ("publisher", "host", "format"))
        select = f"SELECT w.value, sum(fitting) FROM {table} CROSS JOIN json_each(warnings) w GROUP BY 1"
        warnings = dict(reader.rows(tuple[str, int], select, values))
        warnings[OVERDUE] = count_of(reader, filters.asking(Search, section="overdue", start=time_at(0)))
        found = summary_of(conditions, publishers, hosts, formats, warnings)
        return replace(found, publishers=_few(found.publishers), hosts=_few(found.hosts), formats=_few(found.formats))

    return reader.reusing(("summary", filters.asking(Filters)), count)


def count_of(reader: ReadConnection, search: Search) -> int:
    table, values = SqlFilter.of(reader, search).counted(reader)
    return int(reader.value(f"SELECT total(fitting) FROM {table}", values))


def tallies(reader: ReadConnection, query: ListTallies) -> Page[Raw]:
    def by_name() -> list[tuple[str, Tally]]:
        found = _tallies(reader, query.by, *SqlFilter.of(reader, query).counted(reader))
        return sorted(((f"{plain(one.name)}\n{plain(one.iri or '')}", one) for one in found), key=lambda pair: pair[0])

    terms, figure = terms_of(query.name or ""), _FIGURES.get(query.sort.removeprefix("-"))
    named = reader.reusing((query.by, query.asking(Filters)), by_name)
    found = [tally for words, tally in named if all(term in words for term in terms)]
    if figure:
        found.sort(key=figure, reverse=query.sort.startswith("-"))
    elif query.sort == "-name":
        found.reverse()
    # Figures change between pages, so a cursor can promise no more than a place in the list.
    start = 0 if query.cursor is None else max(place_in(query.cursor, tuple[Integer])[0], 0)
    rows = list(enumerate(found[start : start + query.limit + 1], start + 1))
    return page_of(rows, query.limit, lambda row: encode(row[1]), lambda row: row[:1], len(found))


def _tallies(reader: ReadConnection, by: str, table: str, values: Values) -> list[Tally]:
    rows = reader.rows(tuple[str, str | None, int, int, int, int, int], _TALLIES[by].format(table), values)
    return [
        Tally(name=name, iri=iri, total=total, usable=usable, unusable=unusable, failing=failing, troubled=troubled)
        for name, iri, total, usable, unusable, failing, troubled in rows
    ]


def _few(listed: Sequence[T]) -> tuple[T, ...]:
    """Names are strangers' text, and three lists of long ones would not fit in a message."""
    while len(encode(listed)) > PAGE_BYTES // 4:
        listed = listed[: len(listed) * 3 // 4]
    return tuple(listed)
