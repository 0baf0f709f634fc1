"""Turtle: a SHACL validation report, and DQV measurements as the Dutch Dataset Register reads them."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import BinaryIO
from urllib.parse import quote

from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, Triple, serialize

from disthealth.documents import Status, Verdict
from disthealth_core.messages.declarations import Mention
from disthealth_core.urls import normal_url
from disthealth_rollup.views.status import counts_against

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "sh": "http://www.w3.org/ns/shacl#",
    "dcat": "http://www.w3.org/ns/dcat#",
    "schema": "https://schema.org/",
    "void": "http://rdfs.org/ns/void#",
    "dqv": "http://www.w3.org/ns/dqv#",
    "prov": "http://www.w3.org/ns/prov#",
    "metric": "https://def.nde.nl/metric#",
    "probe": "https://def.nde.nl/probe#",
    "failure": "https://def.nde.nl/failure#",
    "validity": "https://def.nde.nl/distribution-validity-failure#",
}
_TRIPLES_PER_WRITE = 200_000
Node = NamedNode | BlankNode
Term = Node | Literal


class ShaclReport:
    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._results: list[list[Triple]] = []

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        findings = [("Violation", status.problem, status.message, status.remedy)] if status.problem else []
        for warning in status.warnings:
            findings.append(("Warning" if counts_against(warning) else "Info", warning.code, warning.message, None))
        places = dict.fromkeys((mention.node, mention.property) for mention in mentions)
        for severity, code, message, remedy in findings:
            for node, path in places or [(status.url, _term("dcat:downloadURL").value)]:
                about = {
                    "rdf:type": _term("sh:ValidationResult"),
                    "sh:focusNode": _focus(node),
                    "sh:resultPath": NamedNode(path),
                    "sh:value": _address(status.url),
                    "sh:resultSeverity": _term(f"sh:{severity}"),
                    "sh:sourceConstraintComponent": NamedNode(f"urn:disthealth:finding:{code}"),
                    "sh:resultMessage": Literal(" ".join(filter(None, (message, remedy))), language="en"),
                }
                self._results.append(_describe(BlankNode(f"result{len(self._results) + 1}"), about))

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        report = BlankNode("report")
        # In SHACL a report conforms only when it has no result at all, of whatever severity.
        about = {"rdf:type": _term("sh:ValidationReport"), "sh:conforms": Literal(not self._results)}
        triples = _describe(report, about)
        triples += [Triple(report, _term("sh:result"), result[0].subject) for result in self._results]
        _write(triples + [triple for result in self._results for triple in result], self._output, "sh dcat")


class DqvReport:
    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._triples: list[Triple] = []

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        for verdict in status.verdicts:
            self._triples += _measurement(status, verdict)
        if len(self._triples) > _TRIPLES_PER_WRITE:
            self.finish()

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        _write(self._triples, self._output, "xsd dqv prov metric probe failure validity")
        self._triples = []


def _measurement(status: Status, verdict: Verdict) -> Iterator[Triple]:
    version = sha256((verdict.validated_fingerprint or "").encode()).hexdigest()[:16]
    name = f"urn:disthealth:measurement:{status.id}:{verdict.depth}:{version}"
    activity, usage, url = NamedNode(f"{name}:activity"), NamedNode(f"{name}:usage"), _address(status.url)
    time = verdict.judged_at.isoformat().replace("+00:00", "Z")
    measured: dict[str, Term] = {
        "rdf:type": _term("dqv:QualityMeasurement"),
        "dqv:computedOn": url,
        "dqv:isMeasurementOf": _term("metric:distribution-rdf-valid"),
        "dqv:value": Literal(verdict.valid),
        "prov:generatedAtTime": Literal(time, datatype=_term("xsd:dateTime")),
        "probe:sourceFingerprint": Literal(verdict.validated_fingerprint or ""),
        "prov:wasGeneratedBy": activity,
    }
    yield from _describe(NamedNode(name), measured)
    by = NamedNode(f"urn:disthealth:{verdict.depth}-parse")
    yield from _describe(activity, {"rdf:type": _term("prov:Activity"), "prov:wasAssociatedWith": by})
    if not verdict.valid:
        yield Triple(activity, _term("prov:qualifiedUsage"), usage)
        failed: dict[str, Term] = {
            "rdf:type": _term("prov:Usage"),
            "prov:entity": url,
            "failure:reason": _term(f"validity:{verdict.reason}"),
            "failure:message": Literal(verdict.message or "The file holds no triples."),
        }
        yield from _describe(usage, failed)


def _describe(subject: Node, about: Mapping[str, object]) -> list[Triple]:
    return [Triple(subject, _term(name), value) for name, value in about.items() if isinstance(value, Term)]


def _term(name: str) -> NamedNode:
    prefix, local = name.split(":")
    return NamedNode(_NAMESPACES[prefix] + local)


def _focus(node: str) -> Term:
    if node.startswith("_:"):
        return BlankNode("b" + sha256(node.encode()).hexdigest()[:16])
    # The login goes, and the fragment, which tells distributions apart, stays.
    return _address(normal_url(node) + "".join(node.partition("#")[1:]))


def _address(url: str) -> Term:
    """An IRI where one can be made of it; what is no URL at all stays text."""
    for candidate in (url, quote(url, "%/:?#@!$&'()*+,;=~")):
        try:
            return NamedNode(candidate)
        except ValueError:
            continue
    return Literal(url)


def _write(triples: list[Triple], output: BinaryIO, prefixes: str) -> None:
    used = {prefix: _NAMESPACES[prefix] for prefix in prefixes.split()}
    output.write(serialize(triples, format=RdfFormat.TURTLE, prefixes=used) or b"")
