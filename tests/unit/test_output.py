"""Output that nobody reads."""

import logging
import threading

from disthealth_cli.up import output


def test_a_log_that_is_not_read_holds_nobody_up_and_keeps_only_so_much(monkeypatch):
    is_read, written = threading.Event(), []

    class Blocking(logging.Handler):
        def emit(self, record):
            is_read.wait(10)
            written.append(record.getMessage())

    monkeypatch.setattr(output, "_MOST_WAITING", 2)
    monkeypatch.setattr(logging.getLogger(), "handlers", [Blocking()])
    with output.logging_in_background():
        for line in ("one", "two", "three"):
            logging.error(line)
        assert written == []
        is_read.set()
    logging.error("four")
    assert written == ["one", "two", "four"]
