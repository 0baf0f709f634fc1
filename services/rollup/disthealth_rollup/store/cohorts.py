"""Keeping the cohorts: the groups of distributions that are alike in everything that they are counted by."""

from collections import Counter
from functools import lru_cache
from hashlib import blake2b
from sqlite3 import Connection

from disthealth_core.exports.summary import Traits
from disthealth_core.messages.events import encode

_REMEMBERED = 40_000


class Cohorts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._growth: Counter[int] = Counter()
        self.number_of = lru_cache(_REMEMBERED)(self._find_or_add)

    def grow(self, cohort: int, step: int) -> None:
        self._growth[cohort] += step

    def flush(self) -> None:
        if self._growth:
            self._connection.executemany("UPDATE cohorts SET size = size + ?2 WHERE number = ?1", self._growth.items())
            self._growth.clear()

    def _find_or_add(self, traits: Traits, sources: tuple[str, ...]) -> int:
        connection, digest = self._connection, blake2b(encode((traits, sources)), digest_size=16).digest()
        if found := connection.execute("SELECT number FROM cohorts WHERE digest = ?", (digest,)).fetchone():
            return int(found[0])
        number = connection.execute(
            "INSERT INTO cohorts (state, label, outcome, problem, failing, host, format, digest) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*traits.condition, traits.host, traits.format, digest),
        ).lastrowid
        publishers = [(publisher.key, number, *publisher) for publisher in traits.publishers]
        connection.executemany("INSERT INTO cohort_publishers VALUES (?, ?, ?, ?)", publishers)
        connection.executemany("INSERT INTO cohort_sources VALUES (?, ?)", [(source, number) for source in sources])
        return number or 0
