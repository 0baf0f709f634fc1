"""Keeping the datasets: which distributions each has, and how many of those are usable."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from sqlite3 import Connection

from disthealth.documents import Dataset
from disthealth_core.exports.summary import Condition, publishers_of
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import dataset_key
from disthealth_rollup.store.words import plain

_DESCRIBE = """
    INSERT INTO datasets VALUES (NULL, ?, 0, 0, 0, 0, 0, 0, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
    SET title = excluded.title, plain_title = excluded.plain_title, words = excluded.words,
    publishers = excluded.publishers, high_value = excluded.high_value
    WHERE (title, publishers, high_value) IS NOT (excluded.title, excluded.publishers, excluded.high_value)"""
_COUNT = """
    UPDATE datasets SET total = total + ?, usable = usable + ?, unusable = unusable + ?, failing = failing + ?,
    files = files + ?, late = late + ?
    WHERE key = ?"""
_SORTED_CHARS = 80
# On a row of `datasets`. An index has the same condition.
IS_OVERDUE = "late > 0 AND late = files"


class StoredDatasets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # The latest description of a dataset wins. It has one entry for each publisher.
        self._described: dict[str, list[Dataset]] = {}
        self._memberships: dict[int, list[str]] = {}
        self._growth: defaultdict[str, list[int]] = defaultdict(lambda: [0] * 6)

    def declare(self, distribution: int, datasets: Iterable[Dataset]) -> None:
        described = _by_key(datasets)
        self._described |= described
        self._memberships[distribution] = list(described)

    def count(self, datasets: Iterable[Dataset], condition: Condition, lateness: Mapping[str, bool], step: int) -> None:
        for key in _by_key(datasets):
            growth = self._growth[key]
            growth[0] += step
            growth[1] += step * (condition.state == "usable")
            growth[2] += step * (condition.state == "unusable")
            growth[3] += step * condition.failing
            if key in lateness:
                growth[4] += step
                growth[5] += step * lateness[key]

    def flush(self) -> None:
        write = self._connection.executemany
        if self._memberships:
            write(_DESCRIBE, [_description(key, entries) for key, entries in self._described.items()])
            write("DELETE FROM memberships WHERE distribution = ?", [(number,) for number in self._memberships])
            write(
                "INSERT INTO memberships SELECT ?, number FROM datasets WHERE key = ?",
                [(number, key) for number, keys in self._memberships.items() for key in keys],
            )
            self._described.clear()
            self._memberships.clear()
        if self._growth:
            write(_COUNT, [(*growth, key) for key, growth in self._growth.items() if any(growth)])
            self._growth.clear()


def sort_key(text: str | None) -> str:
    """What has no name comes last."""
    return plain(text)[:_SORTED_CHARS] if text else "\U0010ffff"


def _by_key(datasets: Iterable[Dataset]) -> dict[str, list[Dataset]]:
    found: dict[str, list[Dataset]] = {}
    for one in datasets:
        if key := dataset_key(one):
            found.setdefault(key, []).append(one)
    return found


def _description(key: str, entries: list[Dataset]) -> tuple[str, str | None, str | None, str, str, str, bool]:
    title = next((one.title for one in entries if one.title), None)
    publishers, is_high_value = encode(publishers_of(entries)).decode(), any(one.hvd_categories for one in entries)
    return key, entries[0].iri, title, sort_key(title), plain(title or ""), publishers, is_high_value
