"""A SHACL validation report in Turtle."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import BinaryIO

from rdflib import DCAT, RDF, SH, BNode, Graph, Literal, URIRef

from disthealth.documents import Status
from disthealth_core.iris import as_iri
from disthealth_core.messages.declarations import Mention
from disthealth_core.messages.outcomes import counts_against
from disthealth_core.urls import normal_url


class ShaclReport:
    def __init__(self, output: BinaryIO) -> None:
        self._output, self._graph, self._report = output, Graph(), BNode("report")
        self._results = 0

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        findings = [(SH.Violation, status.problem, status.message, status.remedy)] if status.problem else []
        for warning in status.warnings:
            findings.append(
                (SH.Warning if counts_against(warning.code) else SH.Info, warning.code, warning.message, None)
            )
        places = dict.fromkeys((mention.node, mention.property) for mention in mentions)
        for severity, code, message, remedy in findings:
            for node, path in places or [(status.url, DCAT.downloadURL)]:
                self._results += 1
                # The serializer sorts by name, and the results should keep their order.
                result = BNode(f"result{self._results:09}")
                self._graph.add((self._report, SH.result, result))
                for predicate, value in (
                    (RDF.type, SH.ValidationResult),
                    (SH.focusNode, _focus(node)),
                    (SH.resultPath, URIRef(path)),
                    (SH.value, _address(status.url)),
                    (SH.resultSeverity, severity),
                    (SH.sourceConstraintComponent, _address(f"urn:disthealth:finding:{code}")),
                    (SH.resultMessage, Literal(" ".join(filter(None, (message, remedy))), lang="en")),
                ):
                    self._graph.add((result, predicate, value))

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        self._graph.add((self._report, RDF.type, SH.ValidationReport))
        # In SHACL a report conforms only when it has no result at all, of whatever severity.
        self._graph.add((self._report, SH.conforms, Literal(not self._results)))
        self._output.write(self._graph.serialize(format="turtle", encoding="utf-8"))


def _focus(node: str) -> BNode | URIRef | Literal:
    if node.startswith("_:"):
        return BNode("b" + sha256(node.encode()).hexdigest()[:16])
    # The login goes, and the fragment, which tells distributions apart, stays.
    return _address(normal_url(node) + "".join(node.partition("#")[1:]))


def _address(url: str) -> URIRef | Literal:
    """What is no URL at all stays text."""
    iri = as_iri(url)
    return URIRef(iri) if iri else Literal(url)
