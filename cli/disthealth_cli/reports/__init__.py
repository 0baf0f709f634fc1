"""Statuses on standard output, in each format. A report takes them one at a time, so any number fits in memory."""

import sys
from collections.abc import Mapping, Sequence
from typing import Protocol

from disthealth.documents import Status
from disthealth_core.messages.declarations import Mention


class ReportWriter(Protocol):
    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None: ...

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        """`more` holds further keys for the JSON document."""


def report_in(name: str, *, show_all: bool = False, fail_on_warning: bool = False) -> ReportWriter:
    from disthealth_cli.reports import junit, plain, table

    output = sys.stdout.buffer
    match name:
        case "json":
            return plain.JsonReport(output)
        case "csv":
            return plain.CsvReport(output)
        case "junit":
            return junit.JunitReport(output, fail_on_warning=fail_on_warning)
        case "shacl":
            from disthealth_cli.reports.shacl import ShaclReport

            return ShaclReport(output)
        case "dqv" | "dqv-graphs":
            from disthealth_cli.reports.quality import QualityReport
            from disthealth_core.exports import quality

            return QualityReport(output, quality.turtle if name == "dqv" else quality.named_graphs)
        case "listing":
            return table.Listing()
        case "details":
            return table.Details()
        case _:
            return table.Table(show_all=show_all)
