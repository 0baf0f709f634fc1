"""Where the state lives: in a file, or in memory for as long as the file cannot be written."""

import logging
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from disthealth_rollup.store import database_file
from disthealth_rollup.store.database import STORAGE_ERRORS, Database

_SPARE_BYTES = 100 * 2**20

log = logging.getLogger("disthealth.rollup")


class Storage:
    """Keeps a database open, whatever happens to the file."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._claim = folder, ExitStack()
        self._path: Path | None = None
        # Why the state is in memory.
        self.warning: str | None = None
        self.database = self._open()

    def close(self) -> None:
        with self._claim, closing(self.database), suppress(*STORAGE_ERRORS):
            self.database.state.commit()

    def start_over(self) -> None:
        self.database.close()
        self.database = self._open(afresh=True)

    def recover(self, error: Exception) -> None:
        """Go back to the last commit, or to nothing if the error says that the file is damaged."""
        failed = self.database
        if failed.path and database_file.is_disk_trouble(error):
            with closing(failed):
                self.database = self._in_memory(error, failed.writer)
        else:
            log.warning("Cannot use %s (%s). Building it again from the log.", failed.path or "the state", error)
            self.start_over()

    def return_to_disk(self) -> bool:
        """True when the state was in memory, and is in a file again."""
        memory = self.database
        if memory.path:
            return False
        memory.state.commit()
        try:
            path = self._claimed()
            database_file.delete(path)
            size = memory.writer.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            # The copy passes through the write-ahead log, and the broker may need this disk more than we do.
            if shutil.disk_usage(self._folder).free < 2 * size.fetchone()[0] + _SPARE_BYTES:
                return False
            self.database, self.warning = Database(path, memory.writer), None
        except (OSError, *STORAGE_ERRORS):
            return False
        memory.close()
        log.info("The state is kept in %s again.", path)
        return True

    def _open(self, *, afresh: bool = False) -> Database:
        try:
            path = self._claimed()
            if afresh:
                database_file.delete(path)
            opened, self.warning = Database(path), None
        except (OSError, *STORAGE_ERRORS) as error:
            if afresh or database_file.is_disk_trouble(error):
                return self._in_memory(error)
            log.warning("Cannot use %s (%s). Building it again from the log.", self._path, error)
            return self._open(afresh=True)
        return opened

    def _in_memory(self, error: Exception, last_commit: sqlite3.Connection | None = None) -> Database:
        cause = (error.strerror if isinstance(error, OSError) else None) or error
        self.warning = (
            f"The rollup cannot write to {self._folder} ({cause}), and keeps its state in memory until it can."
        )
        log.warning("%s", self.warning)
        if last_commit:
            with suppress(*STORAGE_ERRORS):
                last_commit.rollback()
                return Database(None, last_commit)
        return Database(None)

    def _claimed(self) -> Path:
        if self._path is None or not self._folder.is_dir():
            self._claim.close()
            self._path = None
            self._path = self._claim.enter_context(database_file.claimed(self._folder))
        return self._path
