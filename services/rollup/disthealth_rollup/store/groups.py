"""Keeping the groups of distributions that are alike in everything that they are counted or filtered by."""

from collections import Counter
from functools import lru_cache
from hashlib import blake2b
from sqlite3 import Connection
from typing import NamedTuple

from disthealth_core.exports.summary import Condition, Traits, codes_of, publishers_of
from disthealth_core.messages.events import encode
from disthealth_core.urls import host_of
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.status import format_of, warnings_of

_REMEMBERED = 40_000
_DOWNLOAD_PROPERTIES = ("dcat:downloadURL", "schema:contentUrl", "void:dataDump")
_ADD = """
    INSERT INTO distribution_groups
    (state, label, outcome, problem, failing, host, format, warnings, high_value, link, status_code, digest)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""


class Likeness(NamedTuple):
    """What the members of a group share. The schema explains the last two."""

    traits: Traits
    sources: tuple[str, ...]
    high_value: bool
    link: str
    status_code: int | None

    @classmethod
    def of(cls, record: Record, condition: Condition) -> "Likeness":
        declared, deferred, latest = record.declaration, record.deferred, record.latest
        publishers, warnings = publishers_of(declared.datasets), codes_of(warnings_of(record))
        link = "download" if declared.via in _DOWNLOAD_PROPERTIES else "landing" if declared.landing else "access"
        answer = deferred if deferred and deferred.status_code else latest
        return cls(
            Traits(condition, host_of(declared.url), format_of(record) or "", publishers, warnings),
            tuple(one.source for one in record.declarations),
            any(one.hvd_categories for one in declared.datasets),
            link,
            (answer.status_code or 0) if answer else None,
        )


class Groups:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._growth: Counter[int] = Counter()
        self.number_of = lru_cache(_REMEMBERED)(self._find_or_add)

    def grow(self, group: int, step: int) -> None:
        self._growth[group] += step

    def flush(self) -> None:
        if self._growth:
            grow = "UPDATE distribution_groups SET size = size + ?2 WHERE number = ?1"
            self._connection.executemany(grow, self._growth.items())
            self._growth.clear()

    def _find_or_add(self, likeness: Likeness) -> int:
        connection, digest = self._connection, blake2b(encode(likeness), digest_size=16).digest()
        if found := connection.execute("SELECT number FROM distribution_groups WHERE digest = ?", (digest,)).fetchone():
            return int(found[0])
        traits, sources, *rest = likeness
        values = (*traits.condition, traits.host, traits.format, encode(traits.warnings).decode(), *rest, digest)
        number = connection.execute(_ADD, values).lastrowid
        publishers = [(publisher.key, number, *publisher) for publisher in traits.publishers]
        connection.executemany("INSERT INTO group_publishers VALUES (?, ?, ?, ?)", publishers)
        connection.executemany("INSERT INTO group_sources VALUES (?, ?)", [(source, number) for source in sources])
        return number or 0
