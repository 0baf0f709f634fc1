"""JSON for programs, and CSV for spreadsheets."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

from disthealth.documents import Status
from disthealth_core.exports.spreadsheet import COLUMNS, csv_of, row_of
from disthealth_core.exports.summary import Counts, Traits
from disthealth_core.messages.declarations import Mention
from disthealth_core.messages.events import encode


class JsonReport:
    """One distribution a line. The summary comes last, when it is known."""

    def __init__(self, output: BinaryIO) -> None:
        self._output, self._counts, self._is_open = output, Counts(), False

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        self._counts.add(Traits.of(status))
        self._output.write((b",\n" if self._is_open else b'{"distributions":[\n') + encode(status))
        self._is_open = True

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        rest = encode({"summary": self._counts.summary(), **(more or {})})
        self._output.write((b"\n" if self._is_open else b'{"distributions":[') + b"],\n" + rest[1:] + b"\n")


class CsvReport:
    def __init__(self, output: BinaryIO) -> None:
        self._output, self._has_header = output, False

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        self.finish()
        self._output.write(csv_of([row_of(status)], first=False))

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        if not self._has_header:
            self._output.write(csv_of([COLUMNS], first=True))
            self._has_header = True
