"""Datasets with their health."""

from typing import NamedTuple

import msgspec
from msgspec import Raw

from disthealth_core.exports.summary import Publisher
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import DatasetHealth, Health, ListDatasets, Page
from disthealth_rollup.store.answers.paging import page_of, place_in
from disthealth_rollup.store.answers.selection import SqlFilter
from disthealth_rollup.store.datasets import IS_OVERDUE
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.words import terms_of
from disthealth_rollup.views.data_warnings import OVERDUE

_HEALTH = """CASE WHEN unusable = total THEN 'unusable' WHEN unusable > 0 THEN 'partly'
    WHEN usable > 0 THEN 'usable' ELSE 'unknown' END"""
_OF_PUBLISHER = """EXISTS (SELECT 1 FROM json_each(publishers) p WHERE json_extract(p.value, '$[1]') = :namesake
    OR ifnull(json_extract(p.value, '$[0]'), json_extract(p.value, '$[1]')) = :publisher)"""


class _DatasetRow(NamedTuple):
    plain_title: str
    key: str
    iri: str | None
    title: str | None
    publishers: str
    health: Health
    total: int
    usable: int
    unusable: int
    failing: int
    overdue: int


def datasets(reader: ReadConnection, query: ListDatasets) -> Page[Raw]:
    selection, terms = SqlFilter.of(reader, query), ["total > 0"]
    values = selection.values | {"iris": encode(query.iris).decode(), "health": query.health}
    if query.asking(Filters) != Filters():
        fitting = f"SELECT d.number FROM {selection.tables(reader)} WHERE {selection.where()}"
        terms.append(f"number IN (SELECT dataset FROM memberships WHERE distribution IN ({fitting}))")
    # A distribution that several datasets share fits these filters for one of them only.
    if query.dataset is not None:
        terms.append("key = :dataset")
    if query.publisher is not None:
        terms.append(_OF_PUBLISHER)
    if query.high_value:
        terms.append("high_value")
    if query.warning == OVERDUE:
        terms.append(IS_OVERDUE)
    for number, term in enumerate(terms_of(query.title or "")):
        terms.append(f"instr(words, :title{number})")
        values[f"title{number}"] = term
    if query.iris is not None:
        terms.append("key IN (SELECT value FROM json_each(:iris))")
    if query.health is not None:
        terms.append(f"{_HEALTH} = :health")
    count = f"SELECT count(*) FROM datasets WHERE {' AND '.join(terms)}"
    total = reader.reusing((count, *values.values()), lambda: reader.value(count, values))
    if query.cursor is not None:
        values["at_title"], values["at_key"] = place_in(query.cursor, tuple[str, str])
        terms.append("(plain_title, key) > (:at_title, :at_key)")
    select = f"""
        SELECT plain_title, key, iri, title, publishers, {_HEALTH}, total, usable, unusable, failing, {IS_OVERDUE}
        FROM datasets WHERE {" AND ".join(terms)} ORDER BY plain_title, key LIMIT {query.limit + 1}"""
    rows = reader.rows(_DatasetRow, select, values)
    return page_of(rows, query.limit, _item, lambda row: (row.plain_title, row.key), total)


def _item(row: _DatasetRow) -> bytes:
    publisher = next(iter(msgspec.json.decode(row.publishers, type=list[Publisher])), Publisher(None, None))
    found = DatasetHealth(
        key=row.key,
        iri=row.iri,
        title=row.title,
        publisher=publisher.name,
        publisher_iri=publisher.iri,
        health=row.health,
        total=row.total,
        usable=row.usable,
        unusable=row.unusable,
        failing=row.failing,
        overdue=bool(row.overdue),
    )
    return encode(found)
