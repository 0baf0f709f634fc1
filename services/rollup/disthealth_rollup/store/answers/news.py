"""The latest news, and the latest updates of the data."""

from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from disthealth.documents import Dataset, Update
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Scope, own_first
from disthealth_core.messages.queries import DataUpdate, ListNews, ListUpdates, News, Page, Search
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.answers.paging import Integer, page_of, place_in
from disthealth_rollup.store.answers.selection import SqlFilter
from disthealth_rollup.store.encoding import RECORD, checked
from disthealth_rollup.store.reading import ReadConnection

_MOST_DATASETS = 20
_NEWS, _UPDATE = msgspec.json.Decoder(News), msgspec.json.Decoder(Update)


class _NewsRow(NamedTuple):
    position: int
    id: str
    news: str
    record: str
    checksum: int


def news(reader: ReadConnection, query: ListNews) -> Page[Raw]:
    selection = SqlFilter.of(reader, query)
    where, values = selection.of_past("n.distribution"), dict(selection.values)
    if query.cursor is not None:
        values["at_position"], values["at_id"] = place_in(query.cursor, tuple[Integer, str])
        where += " AND n.position <= :at_position AND (n.position, about.id) < (:at_position, :at_id)"
    latest = f"""
        SELECT n.position, about.id, about.number, n.json AS news
        FROM news n CROSS JOIN distribution_groups c ON c.number = n.group_id
        CROSS JOIN distributions about ON about.number = n.distribution
        WHERE {where} ORDER BY n.position DESC, about.id DESC LIMIT {query.limit + 1}"""
    select = (
        f"SELECT position, id, news, json, checksum FROM ({latest}) JOIN records USING (number) ORDER BY 1 DESC, 2 DESC"
    )

    def item(row: _NewsRow) -> bytes:
        datasets = _datasets(checked(row.record, row.checksum, RECORD), query)
        return encode(replace(_NEWS.decode(row.news), datasets=datasets))

    return page_of(reader.rows(_NewsRow, select, values), query.limit, item, lambda row: (row.position, row.id), None)


def updates(reader: ReadConnection, query: ListUpdates) -> Page[Raw]:
    """Filters are tested on each distribution as it is now, under its URL of then or of now.

    What is withdrawn has only its owners.
    """
    selection = SqlFilter.of(reader, query.asking(Search, ids=query.ids))
    where, values = selection.of_past("u.distribution", "u.heir"), dict(selection.values)
    if query.cursor is not None:
        (values["at_sequence"],) = place_in(query.cursor, tuple[Integer])
        where += " AND u.sequence < :at_sequence"
    latest = f"""
        SELECT u.sequence, about.id, about.number, u.json AS news
        FROM updates u CROSS JOIN distributions about ON about.number = u.heir
        CROSS JOIN distribution_groups c ON c.number = about.group_id
        WHERE {where} ORDER BY u.sequence DESC LIMIT {query.limit + 1}"""
    select = f"SELECT sequence, id, news, json, checksum FROM ({latest}) JOIN records USING (number) ORDER BY 1 DESC"

    def item(row: _NewsRow) -> bytes:
        update = _UPDATE.decode(row.news)
        shared = {
            name: getattr(update.data, name) for name in DataUpdate.__struct_fields__ if hasattr(update.data, name)
        }
        record = checked(row.record, row.checksum, RECORD)
        datasets = _datasets(record, query)
        return encode(DataUpdate(id=update.subject, time=update.time, kind=record.kind, datasets=datasets, **shared))

    return page_of(reader.rows(_NewsRow, select, values), query.limit, item, lambda row: (row.position,), None)


def _datasets(record: Record, asked: Scope) -> tuple[Dataset, ...]:
    return own_first(asked, record.declaration.datasets)[:_MOST_DATASETS]
