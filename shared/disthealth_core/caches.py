"""The SQLite files in which services keep what they have computed from the log."""

import sqlite3

from disthealth.errors import DisthealthError

_OLDEST_SQLITE = (3, 32)


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise DisthealthError(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and disthealth needs 3.32 or later. "
            "Install a newer Python, such as one from uv or conda-forge."
        )
