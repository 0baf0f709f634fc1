"""The latest news, for a feed."""

from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from disthealth.documents import Dataset
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import ListNews, News, Page
from disthealth_rollup.store.answers.paging import Integer, page_of, place_in
from disthealth_rollup.store.answers.selection import SqlFilter
from disthealth_rollup.store.encoding import RECORD, checked
from disthealth_rollup.store.reading import ReadConnection

_MOST_DATASETS = 20
_NEWS = msgspec.json.Decoder(News)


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
        FROM news n CROSS JOIN cohorts c ON c.number = n.cohort
        CROSS JOIN distributions about ON about.number = n.distribution
        WHERE {where} ORDER BY n.position DESC, about.id DESC LIMIT {query.limit + 1}"""
    select = (
        f"SELECT position, id, news, json, checksum FROM ({latest}) JOIN records USING (number) ORDER BY 1 DESC, 2 DESC"
    )

    def was_asked_for(dataset: Dataset) -> bool:
        return query.dataset in (None, dataset.iri) and query.publisher in (
            None,
            dataset.publisher,
            dataset.publisher_iri,
        )

    def item(row: _NewsRow) -> bytes:
        datasets = sorted(
            checked(row.record, row.checksum, RECORD).declaration.datasets, key=was_asked_for, reverse=True
        )
        return encode(replace(_NEWS.decode(row.news), datasets=tuple(datasets[:_MOST_DATASETS])))

    return page_of(reader.rows(_NewsRow, select, values), query.limit, item, lambda row: (row.position, row.id), None)
