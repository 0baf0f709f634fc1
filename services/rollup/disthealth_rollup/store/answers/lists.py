"""Lists of distributions, and the description of one."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from disthealth.documents import Status
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import dataset_key, own_first
from disthealth_core.messages.queries import (
    MAX_PAGE,
    BadQueryError,
    Declared,
    Describe,
    Description,
    Page,
    PagedQuery,
    Search,
)
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.answers.paging import PAGE_BYTES, Integer, page_of, place_in
from disthealth_rollup.store.answers.selection import BY_GROUP, BY_ROW, SqlFilter, row_count
from disthealth_rollup.store.datasets import IS_OVERDUE
from disthealth_rollup.store.encoding import RECORD, checked, time_at
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.state import Present
from disthealth_rollup.views.data_warnings import with_overdue
from disthealth_rollup.views.status import status_of

_WORST_FIRST = """CASE WHEN c.label = 'unreachable' THEN 0 WHEN c.label = 'invalid' THEN 1 WHEN c.failing THEN 2
    WHEN c.label = 'changed' THEN 3 WHEN c.label = 'unchecked' THEN 4 WHEN c.label = 'reachable' THEN 5 ELSE 6 END"""
# What each order sorts by before the URL and the id, and the index that has that order.
_ORDERS: dict[str, tuple[str | None, str | None]] = {
    "url": (None, "by_url"),
    "since": ("d.since", "by_since"),
    "label": (_WORST_FIRST, None),
    "title": ("d.title", "by_title"),
    "publisher": ("d.publisher", "by_publisher"),
    "host": ("c.host", None),
}
_MOST_OTHERS = 20
# About what the rest of a page takes.
_PAGE_S = 0.01


class _ListRow(NamedTuple):
    key: int | str
    url: str
    id: str
    record: str
    checksum: int


def search(reader: ReadConnection, query: Search, present: Present) -> Page[Raw]:
    def item(record: Record) -> bytes:
        status = _status(reader, record, present)
        if len(status.datasets) > 1:
            status = replace(status, datasets=own_first(query, status.datasets))
        json = encode(status)
        return json if len(json) <= PAGE_BYTES else encode(_within(status, PAGE_BYTES))

    return _page(reader, query, query.sort, item)


def declared(reader: ReadConnection, query: Declared) -> Page[Raw]:
    def declaration(record: Record) -> bytes:
        return encode(next(one for one in record.declarations if one.source == query.source))

    return _page(reader, query, "url", declaration)


def describe(reader: ReadConnection, query: Describe, present: Present) -> Description:
    def monitored(search: Search, room: int) -> list[Status]:
        selection = SqlFilter.of(reader, search)
        select = f"""
            SELECT json, checksum FROM {BY_ROW} JOIN records r ON r.number = d.number
            WHERE {selection.where()} AND d.id != :self ORDER BY d.id LIMIT {_MOST_OTHERS}"""
        rows = reader.rows(tuple[str, int], select, selection.values | {"self": query.id})
        return [_within(_status(reader, checked(*row, RECORD), present), room // len(rows)) for row in rows]

    select = "SELECT json, checksum, withdrawn_at FROM distributions JOIN records USING (number) WHERE id = :id"
    for json, checksum, withdrawn_at in reader.rows(tuple[str, int, int | None], select, {"id": query.id}):
        status = _within(_status(reader, checked(json, checksum, RECORD), present), PAGE_BYTES // 3)
        later = lineage(reader, query.id, "successor")[1:]
        return Description(
            status=status,
            withdrawn_at=None if withdrawn_at is None else time_at(withdrawn_at),
            others=tuple(monitored(Search(urls=(status.url,)), PAGE_BYTES // 3)),
            successor=next(iter(monitored(Search(ids=later), PAGE_BYTES // 4)), None) if later else None,
            predecessors=lineage(reader, query.id, "predecessor")[1:],
        )
    return Description()


def lineage(reader: ReadConnection, distribution: str, link: Literal["predecessor", "successor"]) -> tuple[str, ...]:
    """Its own id, and then those that it had or got under other URLs. A URL that came back is there once."""
    select = f"""
        WITH RECURSIVE line (id) AS (
            VALUES (:id)
            UNION SELECT {link} FROM line JOIN distributions USING (id) WHERE {link} NOTNULL LIMIT {MAX_PAGE}
        ) SELECT id FROM line"""
    return tuple(one for (one,) in reader.rows(tuple[str], select, {"id": distribution}))


def _status(reader: ReadConnection, record: Record, present: Present) -> Status:
    status = status_of(record, present.unwatched_s)
    if keys := [dataset_key(one) for one in status.datasets if one.frequency_days]:
        select = f"SELECT datasets.key FROM json_each(:keys) JOIN datasets ON datasets.key = value WHERE {IS_OVERDUE}"
        status = with_overdue(
            status, {key for (key,) in reader.rows(tuple[str], select, {"keys": encode(keys).decode()})}
        )
    return status


def _page(reader: ReadConnection, query: PagedQuery, order: str, item: Callable[[Record], bytes]) -> Page[Raw]:
    selection, (key, index) = SqlFilter.of(reader, query), _ORDERS[order.removeprefix("-")]
    columns = [*filter(None, [key]), "d.url", "d.id"]
    direction, beyond = _direction(order)
    past_cursor, values = "", dict(selection.values)
    if query.cursor is not None:
        place = place_in(query.cursor, tuple[str, Integer | str, str, str])
        cursor_order, values["at_key"], values["at_url"], values["at_id"] = place
        if cursor_order != order:
            raise BadQueryError("The cursor belongs to a list in another order.")
        past_cursor = f" AND ({', '.join(columns)}) {beyond} ({':at_key, ' * bool(key)}:at_url, :at_id)"
    total, tables = _plan(reader, selection, index, query)
    # A later page's total may be an old one, so it cannot show that no row fits.
    if total == 0 and query.cursor is None:
        return Page(items=[], total=0)
    where = selection.where(tables) + past_cursor
    if key and not index and not (selection.lookups or selection.scans):
        values["last_key"] = reader.value(_last_key(selection, key, order, query), values)
        where += f" AND {key} {beyond}= :at_key" * bool(query.cursor)
        where, tables = f"{where} AND NOT ifnull({key} {beyond} :last_key, false)", BY_GROUP
    first = f"""
        SELECT {key or 0} AS key, d.url, d.id, d.number FROM {tables} WHERE {where}
        ORDER BY {", ".join(f"{column} {direction}" for column in columns)} LIMIT {query.limit + 1}"""
    select = f"""
        SELECT key, url, id, json, checksum FROM ({first}) LEFT JOIN records USING (number)
        ORDER BY key {direction}, url {direction}, id {direction}"""
    rows = reader.rows(_ListRow, select, values)
    if total is None:
        is_all = query.cursor is None and len(rows) <= query.limit
        total = (
            len(rows) if is_all else reader.value(f"SELECT count(*) FROM {tables} WHERE {selection.where()}", values)
        )
    return page_of(
        rows,
        query.limit,
        lambda row: item(checked(row.record, row.checksum, RECORD)),
        lambda row: (order, row.key, row.url, row.id),
        total,
    )


def _last_key(selection: SqlFilter, key: str, order: str, query: PagedQuery) -> str:
    """For an order that is the groups' own: the key by which their sizes add up to a page."""
    direction, beyond = _direction(order)
    ahead = f"{key} {beyond} :at_key" if query.cursor else "true"
    running = f"""
        SELECT {key} AS key, sum(sum(size)) OVER (ORDER BY {key} {direction}) AS so_far
        FROM distribution_groups c WHERE {selection.of_groups} AND {ahead} GROUP BY 1"""
    return f"SELECT key FROM ({running}) WHERE so_far > {query.limit} ORDER BY so_far LIMIT 1"


def _direction(order: str) -> tuple[str, str]:
    return ("DESC", "<") if order.startswith("-") else ("ASC", ">")


def _plan(reader: ReadConnection, selection: SqlFilter, index: str | None, query: PagedQuery) -> tuple[int | None, str]:
    """The total, if the plan needs it, and the tables in the order that reads the least."""
    if selection.lookups:
        return None, BY_ROW
    counted, values = selection.counted(reader)
    select = f"SELECT ifnull(sum(fitting), 0), count(*), ifnull(sum(size), 0) FROM {counted}"
    count = partial(reader.rows, tuple[int, int, int], select, values)
    # Counting again for each page would make a pass through a long list quadratic.
    key = (select, *values.values())
    ((total, groups, members),) = reader.reusing(key, count, _PAGE_S) if query.cursor else count()
    rows, limit = row_count(reader), query.limit
    # A group's members are in URL order, so in that order a page reads little more than the first of each.
    gathering = groups + limit * min(groups, 10) if index == "by_url" and not selection.scans else members
    # Those that fit may all stand at the far end of the index, so walking it must promise to be much shorter.
    if index and total and 20 * limit * rows / total < gathering:
        return total, f"distributions d INDEXED BY {index} CROSS JOIN distribution_groups c ON c.number = d.group_id"
    return total, selection.tables(reader) if gathering == members else BY_GROUP


def _within(status: Status, size: int) -> Status:
    """Thousands of datasets may share one endpoint."""
    while (status.datasets or status.iris) and len(encode(status)) > size:
        datasets, iris = status.datasets, status.iris
        status = replace(status, datasets=datasets[: len(datasets) // 2], iris=iris[: len(iris) // 2])
    return status
