"""JUnit XML, which CI systems show as a list of tests."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from disthealth.documents import Status
from disthealth_cli.check.baseline import FAILS_THE_GATE
from disthealth_cli.reports.wording import evidence_lines, size_of
from disthealth_core.messages.declarations import Mention
from disthealth_core.messages.outcomes import counts_against
from disthealth_core.text import tidy
from disthealth_core.urls import URL_CHARS


class JunitReport:
    def __init__(self, output: BinaryIO, *, fail_on_warning: bool) -> None:
        self._output, self._fail_on_warning = output, fail_on_warning
        self._root = Element("testsuites")
        self._suite = SubElement(self._root, "testsuite", name="disthealth")

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        dataset = next((one.title or one.iri for one in status.datasets), None) or "distributions"
        name = tidy(status.url, URL_CHARS) + (f" ({status.media_type})" if status.media_type else "")
        case = SubElement(self._suite, "testcase", classname=dataset, name=name)
        failing = (
            one
            for one in status.warnings
            if one.code in FAILS_THE_GATE or (self._fail_on_warning and counts_against(one.code))
        )
        if status.problem:
            failure = SubElement(case, "failure", type=status.problem, message=status.message or "")
            failure.text = "\n".join(filter(None, (status.message, status.remedy, *evidence_lines(status))))
        elif warning := next(failing, None):
            SubElement(case, "failure", type=warning.code, message=warning.message)
        elif status.label == "unchecked":
            SubElement(case, "skipped", message=status.warnings[-1].message if status.warnings else "")
        size = size_of(status)
        said = [f"{one.code}: {one.message}" for one in status.warnings]
        said += filter(None, (status.note and f"Note: {status.note}", size and f"Read as {status.format}: {size}."))
        if said:
            SubElement(case, "system-out").text = "\n".join(said)

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        counts = {"tests": "testcase", "failures": "testcase/failure", "errors": "error", "skipped": "testcase/skipped"}
        for element in (self._root, self._suite):
            element.attrib |= {name: str(len(self._suite.findall(path))) for name, path in counts.items()}
        indent(self._root)
        ElementTree(self._root).write(self._output, encoding="utf-8", xml_declaration=True)
        self._output.write(b"\n")
