"""From a catalogue's statements to the distributions that it declares."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from disthealth.documents import Dataset
from disthealth.rule import Value
from disthealth_catalog import vocabulary
from disthealth_catalog.declared_format import DeclaredFormat, declared_format, types_for
from disthealth_catalog.graph import Graph, Node, best_text, is_blank, text_of, values
from disthealth_catalog.iris import HAS_SCHEME
from disthealth_core.messages.declarations import Declaration, Mention, Property, kind_of_file, merged
from disthealth_core.text import tidy
from disthealth_core.urls import normal_url, split_login

_SPARQL_PROTOCOL = re.compile(
    r"https?://(?:www\.)?w3\.org/(?:TR/(?:\d+/\w+-)?(?:sparql1[12]-(?:protocol|query|overview)|rdf-sparql-(?:protocol|query))"
    r"|ns/sparql-service-description|2005/08/sparql-protocol-query)"
)
_NAME_CHARS = 300
_UNTYPED = DeclaredFormat()


class Distribution(Value, frozen=True):
    declaration: Declaration
    mentions: tuple[Mention, ...] = ()
    login: str | None = None


def distributions_in(graph: Graph, source: str) -> list[Distribution]:
    owners, datasets = _owners(graph), _Datasets(graph)
    found: list[Distribution] = []
    for subject, node in graph.nodes.items():
        if not node.keys().isdisjoint(vocabulary.URLS):
            own = tuple(dict.fromkeys(owners.get(subject) or ([subject] if _is_dataset(node) else ())))
            found += _declared_by(graph, subject, source, own, datasets.described(own), is_owned=subject in owners)
    return combined(found)


def combined(distributions: Iterable[Distribution]) -> list[Distribution]:
    """Declared many times, a distribution is listed once."""
    groups: defaultdict[str, list[Distribution]] = defaultdict(list)
    for distribution in distributions:
        groups[distribution.declaration.id].append(distribution)
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups.values()]


def has_dataset(graph: Graph) -> bool:
    return any(_is_dataset(node) or vocabulary.MEMBER in node for node in graph.nodes.values())


def _as_one(group: list[Distribution]) -> Distribution:
    # The order of statements may differ between readings, and that must not look like a new declaration.
    declaration = merged(sorted((one.declaration for one in group), key=repr))
    mentions = tuple(mention for one in group for mention in one.mentions)
    return Distribution(declaration, mentions, min((one.login for one in group if one.login), default=None))


def _is_dataset(node: Node) -> bool:
    signs = (vocabulary.TYPE, *vocabulary.DISTRIBUTION, "void:dataDump", "void:sparqlEndpoint")
    return not node.keys().isdisjoint(signs)


def _owners(graph: Graph) -> dict[str, list[str]]:
    """The datasets of each distribution and data service."""
    owners: defaultdict[str, list[str]] = defaultdict(list)
    for subject, node in graph.nodes.items():
        for distribution in values(node, vocabulary.DISTRIBUTION):
            owners[text_of(distribution)].append(subject)
            for service in graph.node(distribution).get(vocabulary.SERVICE, ()):
                owners[text_of(service)].append(subject)
        for dataset in node.get(vocabulary.SERVES, ()):
            owners[subject].append(text_of(dataset))
    return owners


def _declared_by(
    graph: Graph, subject: str, source: str, owners: tuple[str, ...], datasets: tuple[Dataset, ...], *, is_owned: bool
) -> Iterator[Distribution]:
    node = graph.nodes[subject]
    own_format, modified, size = declared_format(graph, node), _modified(node), _size(node)
    urls = _urls(node, is_owned=is_owned)
    files = [url for via, url in urls if via in ("dcat:downloadURL", "void:dataDump", "schema:contentUrl")]
    endpoints = _endpoints(graph, node, urls, own_format)
    for via, written in urls:
        url, login = split_login(written)
        if via == "dcat:accessURL" and (written in files or url in map(normal_url, files)):
            continue
        is_endpoint = written in endpoints and via != "void:dataDump"
        landing = via == "dcat:accessURL" and bool(files) and not is_endpoint
        # The types of a service are those of its answers to queries, not of what its address serves.
        is_described = not (landing or is_endpoint or via == "dcat:endpointURL" or own_format.is_sparql)
        declared = own_format if is_described else _UNTYPED
        media_types, warnings = types_for(url, declared)
        if is_endpoint and own_format.is_sparql and len(own_format.media_types) == 1:
            media_types = own_format.media_types
        for media_type in media_types:
            declaration = Declaration(
                source=source,
                url=url,
                kind="sparql" if is_endpoint else kind_of_file(url, media_type),
                media_type=media_type,
                compressions=(declared.compression,),
                modified=modified if is_described else None,
                size=size if is_described and len(files) <= 1 else None,
                via=via,
                landing=landing,
                has_login=login is not None,
                datasets=datasets,
                warnings=warnings,
            )
            yield Distribution(declaration, (Mention(subject, graph.spelling(via), owners),), login)


def _urls(node: Node, *, is_owned: bool) -> list[tuple[Property, str]]:
    # Logos and videos have a contentUrl too.
    return [
        (via, url)
        for via in vocabulary.URLS
        if via in node and (is_owned or via != "schema:contentUrl")
        for url in dict.fromkeys(map(text_of, node[via]))
        if not is_blank(url)
    ]


def _endpoints(graph: Graph, node: Node, urls: list[tuple[Property, str]], declared: DeclaredFormat) -> set[str]:
    endpoints = {url for via, url in urls if via == "void:sparqlEndpoint"}
    if declared.is_sparql or _speaks_sparql(node):
        ways_in = {url for via, url in urls if via in ("dcat:accessURL", "dcat:endpointURL")}
        # Beside a download, it is the way in that takes queries. A SPARQL media type describes the download itself.
        downloads = {url for via, url in urls if via in ("dcat:downloadURL", "schema:contentUrl")}
        endpoints |= (downloads or ways_in) if declared.is_sparql else (ways_in or downloads)
    for service in map(graph.node, node.get(vocabulary.SERVICE, ())):
        if _speaks_sparql(service):
            endpoints.update(map(text_of, service.get("dcat:endpointURL", ())))
    return endpoints


def _speaks_sparql(node: Node) -> bool:
    return any(_SPARQL_PROTOCOL.match(text_of(term).strip()) for term in values(node, vocabulary.PROTOCOL))


def _modified(node: Node) -> datetime | None:
    return max(filter(None, (_date(text_of(term).strip()) for term in values(node, vocabulary.MODIFIED))), default=None)


def _date(text: str) -> datetime | None:
    # xsd:gYear, xsd:gYearMonth, and xsd:date with a time zone.
    if short := re.fullmatch(r"(\d{4})(-\d\d)?(-\d\d)?(Z|[+-]\d\d:\d\d)?", text):
        text = f"{short[1]}{short[2] or '-01'}{short[3] or '-01'}T00:00:00{short[4] or ''}"
    try:
        date = datetime.fromisoformat(text)
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _size(node: Node) -> int | None:
    sizes = (
        re.fullmatch(r"\+?([0-9]{1,15})(?:\.0*)?", text_of(term).strip()) for term in values(node, vocabulary.SIZE)
    )
    return max((int(size[1]) for size in sizes if size), default=None)


class _Datasets:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[tuple[str, ...], tuple[Dataset, ...]] = {}

    def described(self, subjects: tuple[str, ...]) -> tuple[Dataset, ...]:
        if subjects not in self._known:
            self._known[subjects] = tuple(sorted(set(map(self._dataset, subjects)), key=repr))
        return self._known[subjects]

    def _dataset(self, subject: str) -> Dataset:
        node = self._graph.node(subject)
        identifiers = (text_of(term) for term in node.get(vocabulary.IDENTIFIER, ()) if not is_blank(term))
        iri = min(filter(HAS_SCHEME.match, identifiers), default=None) if is_blank(subject) else subject
        title = best_text(node, vocabulary.TITLE)
        return Dataset(iri=iri and tidy(iri), title=title and tidy(title, _NAME_CHARS), publisher=self._publisher(node))

    def _publisher(self, node: Node) -> str | None:
        for name in vocabulary.PUBLISHER:
            names = (
                best_text(self._graph.node(term), vocabulary.NAME) or ("" if is_blank(term) else text_of(term))
                for term in node.get(name, ())
            )
            if publisher := min(filter(str.strip, names), default=None):
                return tidy(publisher, _NAME_CHARS)
        return None
