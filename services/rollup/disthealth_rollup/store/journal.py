"""Keeping the past: moves between groups, news, updates, and the times in which the monitor was not watching."""

from sqlite3 import Connection

from disthealth.documents import Update
from disthealth_core.messages.events import Resumed, WentOffline, encode
from disthealth_core.messages.queries import MAX_PERIOD_DAYS, News
from disthealth_rollup.store.encoding import DAY_MS, milliseconds

KEPT_MS = (MAX_PERIOD_DAYS + 34) * DAY_MS
_LONG_WITHDRAWN = "SELECT number FROM distributions WHERE withdrawn_at < ?"


class Journal:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._moves: list[tuple[int, int, int, int]] = []
        self._news: list[tuple[int, int, int, int, int | None, str]] = []

    def move(self, time: int, distribution: int, group_id: int, step: int) -> None:
        self._moves.append((time, distribution, group_id, step))

    def tell(self, news: News, distribution: int, group_id: int, repair_ms: int | None) -> None:
        self._news.append(
            (news.position, distribution, milliseconds(news.time), group_id, repair_ms, encode(news).decode())
        )

    def note_update(self, update: Update, distribution: int) -> None:
        """After a repair its number may be given again."""
        values = update.data.sequence, distribution, milliseconds(update.time), encode(update).decode()
        self._connection.execute("REPLACE INTO updates VALUES (?1, ?2, ?2, ?3, ?4)", values)

    def hand_down_updates(self, predecessor: int, successor: int) -> None:
        self._connection.execute("UPDATE updates SET heir = ? WHERE heir = ?", (successor, predecessor))

    def set_back(self, distribution: int, time: int) -> None:
        """For a move that is dated before those already noted, which must still come before it."""
        self.flush()
        self._connection.execute(
            "UPDATE moves SET time = ?2 WHERE distribution = ?1 AND +time > ?2", (distribution, time)
        )

    def interrupt(self, event: WentOffline | Resumed) -> None:
        start, until = milliseconds(event.data.since), milliseconds(event.time)
        if isinstance(event, WentOffline):
            self._connection.execute("INSERT INTO interruptions VALUES (?, NULL)", (start,))
            return
        self._connection.execute("UPDATE interruptions SET until = ? WHERE until IS NULL", (until,))
        if start < until:
            self._connection.execute("INSERT INTO interruptions VALUES (?, ?)", (start, until))
        else:
            # The clock was set back, so the time that it had skipped is still to come.
            self._connection.execute("UPDATE interruptions SET until = ?1 WHERE until > ?1", (until,))

    def flush(self) -> None:
        if self._moves:
            self._connection.executemany("INSERT INTO moves VALUES (NULL, ?, ?, ?, ?)", self._moves)
            self._moves.clear()
        if self._news:
            self._connection.executemany("INSERT OR REPLACE INTO news VALUES (?, ?, ?, ?, ?, ?)", self._news)
            self._news.clear()

    def forget_before(self, time: int) -> None:
        """The log keeps everything. Here, what no report can ask for goes."""
        for statement in (
            "DELETE FROM moves WHERE time < ?",
            "DELETE FROM interruptions WHERE until < ?",
            "DELETE FROM news WHERE time < ?",
            f"DELETE FROM news WHERE distribution IN ({_LONG_WITHDRAWN})",
            "DELETE FROM updates WHERE time < ?",
            f"DELETE FROM updates WHERE heir IN ({_LONG_WITHDRAWN})",
            f"DELETE FROM records WHERE number IN ({_LONG_WITHDRAWN})",
            f"DELETE FROM memberships WHERE distribution IN ({_LONG_WITHDRAWN})",
            "DELETE FROM distributions WHERE withdrawn_at < ?",
        ):
            self._connection.execute(statement, (time,))
        self._connection.execute(
            "DELETE FROM datasets WHERE total = 0 AND NOT EXISTS (SELECT 1 FROM memberships WHERE dataset = number)"
        )
