"""Statuses as measurements in the Data Quality Vocabulary (DQV).

Every node has a name, so the outputs for any number of pages can be joined into one document. Only the verdict that
decides is written: a consumer that knows nothing of depths and fingerprints then cannot pick a wrong one.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from hashlib import sha256
from urllib.parse import quote

from pyoxigraph import Literal, NamedNode, Quad, RdfFormat, Triple, serialize

from disthealth.documents import LastProbe, Status, Verdict
from disthealth.rule import deciding_verdict
from disthealth.verdicts import RDF_TYPES
from disthealth_core.iris import as_iri
from disthealth_core.messages.fingerprint import lde_form
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES

_PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "dcat": "http://www.w3.org/ns/dcat#",
    "dqv": "http://www.w3.org/ns/dqv#",
    "prov": "http://www.w3.org/ns/prov#",
    "metric": "https://def.nde.nl/metric#",
    "probe": "https://def.nde.nl/probe#",
    "failure": "https://def.nde.nl/failure#",
    "validity": "https://def.nde.nl/distribution-validity-failure#",
    "dh": "urn:disthealth:",
}
# The Dutch Dataset Register finds a dataset's deep verdicts in the graph of this name plus the dataset's IRI.
_VALIDITY_GRAPHS = "https://data.netwerkdigitaalerfgoed.nl/dkg/distribution-validity/"

_About = Mapping[str, NamedNode | Literal | None]


def turtle(statuses: Iterable[Status]) -> bytes:
    """Reachability, usability and validity of each distribution that has been probed."""
    triples = [triple for status in statuses for triple in _about(status)]
    return serialize(triples, format=RdfFormat.TURTLE, prefixes=_PREFIXES) or b""


def named_graphs(statuses: Iterable[Status]) -> bytes:
    """N-Quads with a graph for each dataset, as the Dutch Dataset Register reads them.

    The register takes whatever stands there for a deep verdict on RDF, so nothing else is written.
    """
    return serialize([quad for status in statuses for quad in _for_register(status)], format=RdfFormat.N_QUADS) or b""


def _about(status: Status) -> Iterator[Triple]:
    probe = status.reachability
    if probe is None or probe.outcome in INCONCLUSIVE_OUTCOMES:
        return
    verdict = _deciding(status)
    measurements = [_reachability(status, probe), _usability(status, probe, verdict)]
    if verdict:
        measurements.append(_validity(status, verdict, verdict.validated_fingerprint))
    for triples in measurements:
        yield from triples
    distributions, datasets = _named(status.iris), _named(dataset.iri for dataset in status.datasets)
    for owner in (*distributions, *datasets):
        yield from (Triple(owner, _term("dqv:hasQualityMeasurement"), one[0].subject) for one in measurements)
    # A status does not say which of several datasets has which of the nodes.
    if len({dataset.iri for dataset in status.datasets}) == 1:
        yield from (Triple(dataset, _term("dcat:distribution"), one) for dataset in datasets for one in distributions)


def _for_register(status: Status) -> Iterator[Quad]:
    verdict = _deciding(status)
    if verdict is None or verdict.depth != "deep" or not _is_rdf(status):
        return
    # The register compares the fingerprint with the one that its own probe computed.
    triples = _validity(status, verdict, lde_form(verdict.validated_fingerprint))
    datasets, declared = _named(dataset.iri for dataset in status.datasets), _named(status.iris)
    is_known = len(declared) == 1 and len({dataset.iri for dataset in status.datasets}) == 1
    distribution = declared[0] if is_known else _own_node(status)
    for dataset in datasets:
        graph = NamedNode(_VALIDITY_GRAPHS + quote(dataset.value, safe="!*'()"))
        yield Quad(dataset, _term("dcat:distribution"), distribution, graph)
        yield Quad(distribution, _term("dcat:accessURL"), _file(status), graph)
        yield from (Quad(one.subject, one.predicate, one.object, graph) for one in triples)


def _reachability(status: Status, probe: LastProbe) -> list[Triple]:
    about: _About = {
        "dqv:isMeasurementOf": _term("dh:distribution-reachable"),
        "dqv:value": Literal(probe.reachable),
        "prov:generatedAtTime": _time(probe.checked_at),
        "probe:sourceFingerprint": _text(probe.fingerprint),
        "dh:failingSince": _time(probe.failing_since),
        "dh:graceEndsAt": _time(probe.grace_ends_at),
    }
    failure = None if probe.outcome == "ok" else (_term(f"dh:finding:{probe.outcome}"), probe.message)
    return _measurement(status, "reachability", about, "probe", failure)


def _usability(status: Status, probe: LastProbe, verdict: Verdict | None) -> list[Triple]:
    judged = verdict if probe.reachable else None
    about: _About = {
        "dqv:isMeasurementOf": _term("dh:distribution-usability"),
        "dqv:value": Literal(status.usability.state),
        "prov:generatedAtTime": _time(max(probe.checked_at, judged.judged_at) if judged else probe.checked_at),
        "dh:label": Literal(status.label),
        "dh:depth": _text(judged.depth if judged else None),
    }
    failure = (_term(f"dh:finding:{status.problem}"), status.message) if status.problem else None
    return _measurement(status, "usability", about, "rollup", failure)


def _validity(status: Status, verdict: Verdict, fingerprint: str | None) -> list[Triple]:
    is_rdf = _is_rdf(status)
    about: _About = {
        "dqv:isMeasurementOf": _term("metric:distribution-rdf-valid" if is_rdf else "dh:distribution-valid"),
        "dqv:value": Literal(verdict.valid),
        "prov:generatedAtTime": _time(verdict.judged_at),
        "probe:sourceFingerprint": _text(fingerprint),
        "dh:depth": Literal(verdict.depth),
    }
    reason = _term(f"{'validity' if is_rdf else 'dh:finding'}:{verdict.reason}")
    message = verdict.message or ("The file holds no triples." if is_rdf and verdict.reason == "empty" else None)
    version = sha256((verdict.validated_fingerprint or "").encode()).hexdigest()[:16]
    failure = None if verdict.valid else (reason, message)
    return _measurement(status, f"{verdict.depth}:{version}", about, f"{verdict.depth}-parse", failure)


def _measurement(
    status: Status, of: str, about: _About, agent: str, failure: tuple[NamedNode, str | None] | None
) -> list[Triple]:
    """The first triple's subject is the measurement."""
    name, file = f"urn:disthealth:measurement:{status.id}:{of}", _file(status)
    activity, usage = NamedNode(f"{name}:activity"), NamedNode(f"{name}:usage")
    kind = {"rdf:type": _term("dqv:QualityMeasurement"), "dqv:computedOn": file}
    triples = _describe(NamedNode(name), {**kind, **about, "prov:wasGeneratedBy": activity})
    triples += _describe(activity, {"rdf:type": _term("prov:Activity"), "prov:wasAssociatedWith": _term(f"dh:{agent}")})
    if failure:
        why = {"failure:reason": failure[0], "failure:message": _text(failure[1])}
        triples.append(Triple(activity, _term("prov:qualifiedUsage"), usage))
        triples += _describe(usage, {"rdf:type": _term("prov:Usage"), "prov:entity": file, **why})
    return triples


def _deciding(status: Status) -> Verdict | None:
    verdict = deciding_verdict(status.reachability.fingerprint if status.reachability else None, status.verdicts)
    return verdict if isinstance(verdict, Verdict) else None


def _is_rdf(status: Status) -> bool:
    return status.kind == "rdf" and (status.format is None or status.format in RDF_TYPES)


def _file(status: Status) -> NamedNode:
    """What was declared may be no URL at all."""
    iri = as_iri(status.url)
    return NamedNode(iri) if iri else _own_node(status)


def _own_node(status: Status) -> NamedNode:
    return NamedNode(f"urn:disthealth:distribution:{status.id}")


def _named(names: Iterable[str | None]) -> list[NamedNode]:
    return [NamedNode(iri) for name in dict.fromkeys(names) if name and (iri := as_iri(name))]


def _describe(subject: NamedNode, about: _About) -> list[Triple]:
    return [Triple(subject, _term(name), value) for name, value in about.items() if value is not None]


def _time(time: datetime | None) -> Literal | None:
    return Literal(time.isoformat().replace("+00:00", "Z"), datatype=_term("xsd:dateTime")) if time else None


def _text(text: str | None) -> Literal | None:
    return Literal(text) if text else None


@cache
def _term(name: str) -> NamedNode:
    prefix, _, local = name.partition(":")
    return NamedNode(_PREFIXES[prefix] + local)
