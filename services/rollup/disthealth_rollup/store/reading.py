"""Running the statements of a query."""

import time
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from sqlite3 import Connection
from typing import Any, TypeVar, get_args

import msgspec

from disthealth_core.caches import DamagedError
from disthealth_core.messages.events import DECODING_ERRORS

T = TypeVar("T")
Values = Mapping[str, object]

# What took more processor time than this is reused for a while: see `ReadConnection.reusing`.
_COSTLY_S = 0.1
_REUSED_FOR = 20
_REUSED_AT_MOST_S = 60.0
_MOST_REMEMBERED = 32


class ReadConnection:
    def __init__(self, connection: Connection, remembered: dict[Hashable, tuple[float, Any]]) -> None:
        self.connection, self._remembered = connection, remembered

    def rows(self, shape: type[T], select: str, values: Values) -> list[T]:
        """`shape` is a tuple or a named tuple, with a type for each column.

        The rows come as one JSON value. Python gives up its lock for every row that it fetches, and beside a
        busy event loop a thread waits up to 5 ms to get it back.
        """
        columns, decoder = _columns_and_decoder(shape)  # type: ignore[arg-type]
        statement = f"WITH found ({columns}) AS ({select}) SELECT json_group_array(json_array({columns})) FROM found"
        try:
            found: list[T] = decoder.decode(self.connection.execute(statement, values).fetchone()[0])
        except DECODING_ERRORS as error:
            raise DamagedError(str(error)) from error
        return found

    def value(self, select: str, values: Values) -> Any:
        row = self.connection.execute(select, values).fetchone()
        return row[0] if row else None

    def reusing(self, key: Hashable, compute: Callable[[], T], costly_s: float = _COSTLY_S) -> T:
        """Open pages ask for the same figures every few seconds, and at a million distributions some take a second.

        Those are reused for twenty times as long as they took. A cheap one is always computed afresh.
        """
        expires_at, known = self._remembered.get(key, (0.0, None))
        if time.monotonic() < expires_at:
            return known  # type: ignore[no-any-return]
        started = time.thread_time()
        found = compute()
        if (cost_s := time.thread_time() - started) > costly_s:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = time.monotonic() + min(_REUSED_FOR * cost_s, _REUSED_AT_MOST_S), found
        return found


@cache
def _columns_and_decoder(shape: Any) -> tuple[str, msgspec.json.Decoder[Any]]:
    width = len(get_args(shape) or shape._fields)
    return ", ".join(f"c{number}" for number in range(width)), msgspec.json.Decoder(list[shape])
