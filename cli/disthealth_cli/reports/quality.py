"""Quality measurements in RDF."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO

from disthealth.documents import Status
from disthealth_core.messages.declarations import Mention

_STATUSES_PER_WRITE = 5000


class QualityReport:
    def __init__(self, output: BinaryIO, form: Callable[[Iterable[Status]], bytes]) -> None:
        self._output, self._form = output, form
        self._statuses: list[Status] = []

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        self._statuses.append(status)
        if len(self._statuses) == _STATUSES_PER_WRITE:
            self.finish()

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        self._output.write(self._form(self._statuses))
        self._statuses.clear()
