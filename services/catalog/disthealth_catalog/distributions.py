"""From a catalogue's statements to the distributions that it declares."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from disthealth.rule import Value
from disthealth_catalog import vocabulary
from disthealth_catalog.datasets import Datasets, Owners
from disthealth_catalog.declared_format import DeclaredFormat, DeclaredFormats, HeldTo, map_service, types_for
from disthealth_catalog.details import checksum_of, is_restricted, modified_of, size_of
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.missing_url import StandIns, no_url, url_warnings
from disthealth_catalog.spool import Edge, Graph
from disthealth_catalog.vocabulary import Node, is_blank, text_of, values
from disthealth_core.messages.declarations import MOST_TITLES, Declaration, Mention, Property, kind_of_file, merged
from disthealth_core.text import tidy
from disthealth_core.urls import normal_url, split_login

_SPARQL_PROTOCOL = re.compile(
    r"https?://(?:www\.)?w3\.org/(?:TR/(?:\d+/\w+-)?(?:sparql1[12]-(?:protocol|query|overview)|rdf-sparql-(?:protocol|query))"
    r"|ns/sparql-service-description|2005/08/sparql-protocol-query)"
)
_FILES = ("dcat:downloadURL", "void:dataDump", "schema:contentUrl")
_DATASET_SIGNS = (vocabulary.TYPE, vocabulary.HAS_DISTRIBUTIONS, "void:dataDump", "void:sparqlEndpoint")
_ENDPOINT_SIGNS = frozenset({"void:sparqlEndpoint", vocabulary.SERVICE, *vocabulary.PROTOCOL})
_CONTAINED_IN = frozenset(vocabulary.CONTAINED_IN)
_REMEMBERED = 20_000
_Urls = list[tuple[Property, str]]
_split_login = lru_cache(1024)(split_login)


class Distribution(Value, frozen=True):
    declaration: Declaration
    mentions: tuple[Mention, ...] = ()
    login: str | None = None
    # Whom to mail about it. Like the login, they are kept out of the declaration, which is logged and served.
    addresses: tuple[tuple[str, str], ...] = ()
    # The URL and the description's URL as they were declared, when the declaration has their keys masked.
    keyed_url: str | None = None
    keyed_description: str | None = None

    @property
    def requested(self) -> Declaration:
        declared = self.declaration
        if not (self.keyed_url or self.keyed_description):
            return declared
        description_url = self.keyed_description or declared.description_url
        return replace(declared, url=self.keyed_url or declared.url, description_url=description_url)


def distributions_in(graph: Graph, datasets: Datasets, source: str, *, with_mentions: bool) -> Iterator[Distribution]:
    """A URL that is declared several times may come several times."""
    finder, stand_ins = _Finder(graph, datasets, source, with_mentions), StandIns(source)
    for subject, node, subjects in graph.with_urls():
        yield from finder.declared_by(subject, node, subjects)
    for subject, node, subjects in graph.distributions_without_urls():
        if vocabulary.PLAIN_URL in node:
            # CKAN writes the same link as an accessURL in DCAT, since it may lead to a page about the file.
            yield from finder.declared_by(subject, node | {"dcat:accessURL": node[vocabulary.PLAIN_URL]}, subjects)
        elif not (_is_inside_archive(node) or _has_service_with_url(graph, node)):
            yield from finder.without_url(subject, node, subjects, stand_ins)


def disclosed(distributions: Iterable[Distribution], disclosure: Disclosure) -> Iterator[Distribution]:
    for one in distributions:
        declared = one.declaration
        if shown := disclosure.declaration(declared):
            has_keyed_description = shown.description_url not in (None, declared.description_url)
            yield replace(
                one,
                declaration=shown,
                mentions=tuple(disclosure.mention(mention, declared.url) for mention in one.mentions),
                keyed_url=declared.url if shown.url != declared.url else None,
                keyed_description=declared.description_url if has_keyed_description else None,
            )


def combined(distributions: Iterable[Distribution]) -> list[Distribution]:
    """Declared many times, a distribution is listed once."""
    groups: defaultdict[str, list[Distribution]] = defaultdict(list)
    for distribution in distributions:
        groups[distribution.declaration.id].append(distribution)
    return [group[0] if len(group) == 1 else as_one(group) for group in groups.values()]


def as_one(group: Sequence[Distribution]) -> Distribution:
    # The order of statements may differ between readings, and that must not look like a new declaration.
    declarations = sorted({one.declaration for one in group}, key=msgspec.json.encode)
    declaration = merged(declarations)
    # What anyone declares as a file must be that file, though another gives it as a way in.
    if declaration.via == "dcat:accessURL":
        declaration = replace(
            declaration, via=next((one.via for one in declarations if one.via in _FILES), declaration.via)
        )
    return Distribution(
        declaration,
        tuple(mention for one in group for mention in one.mentions),
        min((one.login for one in group if one.login), default=None),
        tuple(sorted({address for one in group for address in one.addresses})),
        min((one.keyed_url for one in group if one.keyed_url), default=None),
        next((one.keyed_description for one in group if _has_description_of(one, declaration)), None),
    )


def _has_description_of(one: Distribution, declaration: Declaration) -> bool:
    return one.declaration.description_url == declaration.description_url


class _Finder:
    def __init__(self, graph: Graph, datasets: Datasets, source: str, with_mentions: bool) -> None:
        self._graph, self._source, self._with_mentions = graph, source, with_mentions
        self._datasets, self._formats = datasets, DeclaredFormats(graph)
        self._landing_pages: set[tuple[str, tuple[str, ...], bool]] = set()

    def declared_by(self, subject: str, node: Node, datasets: list[str]) -> Iterator[Distribution]:
        graph = self._graph
        owners, is_owned = self._owners(subject, node, datasets)
        if _is_inside_archive(node) or _is_erased(owners):
            return
        urls = _urls(node, is_owned=is_owned)
        own_format = self._formats.of(node)
        files = {_split_login(url)[0] for via, url in urls if via in _FILES}
        may_be_queried = own_format.is_sparql or not _ENDPOINT_SIGNS.isdisjoint(node)
        endpoints = _endpoints(graph, node, urls, own_format) if may_be_queried else ()
        restricted = owners.restricted if (own := is_restricted(graph, node)) is None else own
        for via, written in urls:
            url, login = _split_login(written)
            if via == "dcat:accessURL" and url in files:
                continue
            is_endpoint = written in endpoints and via != "void:dataDump"
            is_service = via == "dcat:endpointURL" and not is_endpoint
            landing = via == "dcat:accessURL" and bool(files) and not is_endpoint
            if landing and self._is_repeated(written, owners, restricted):
                continue
            # The types of a service are those of its answers to queries, not of what its address serves.
            is_described = not (landing or is_endpoint or is_service or own_format.is_sparql)
            is_one_file = is_described and len(files) <= 1
            if is_described:
                types = types_for(url, own_format)
            elif is_endpoint and own_format.is_sparql and len(own_format.identifying_types) == 1:
                types = [HeldTo(own_format.identifying_types[0])]
            else:
                types = [HeldTo(format=map_service(node, own_format) if is_service else None)]
            title, other_titles = (None, owners.other_titles) if landing else self._titles(subject, node, owners)
            for held in types:
                declaration = Declaration(
                    source=self._source,
                    url=url,
                    kind="sparql" if is_endpoint else kind_of_file(url, held.format or held.media_type),
                    media_type=held.media_type,
                    format=held.format,
                    compressions=(own_format.compression if is_described else None,),
                    modified=modified_of(node) if is_described else None,
                    size=size_of(node) if is_one_file else None,
                    checksum=checksum_of(graph, node) if is_one_file and len(types) == 1 else None,
                    via=via,
                    landing=landing,
                    has_login=login is not None,
                    datasets=owners.datasets,
                    # How a landing page is doing says nothing about the distributions that link to it.
                    iris=() if landing or is_blank(subject) else (tidy(subject),),
                    restricted=restricted,
                    description_url=_description_url(node) if is_service else None,
                    described_at=graph.described_at(subject),
                    warnings=held.warnings + url_warnings(url, {} if landing else node),
                    title=title,
                    other_titles=other_titles,
                    dataset_modified=None if landing else owners.modified,
                )
                yield Distribution(declaration, self._mentions(subject, via, owners), login, owners.addresses)

    def without_url(self, subject: str, node: Node, datasets: list[str], stand_ins: StandIns) -> Iterator[Distribution]:
        owners, _ = self._owners(subject, node, datasets)
        if _is_erased(owners):
            return
        title, other_titles = self._titles(subject, node, owners)
        is_schema = "schema:contentUrl" in node.get(vocabulary.EMPTY_URL, ()) or any(
            name.startswith("schema:") for dataset in owners.subjects for name in self._graph.node(dataset)
        )
        via: Property = "schema:contentUrl" if is_schema else "dcat:downloadURL"
        links = (link for one in owners.subjects for link in self._graph.described_at(one))
        declaration = Declaration(
            source=self._source,
            url=stand_ins.url_for(subject, node, owners),
            kind="other",
            via=via,
            datasets=owners.datasets,
            iris=() if is_blank(subject) or vocabulary.REDACTED in subject else (tidy(subject),),
            described_at=tuple(links),
            warnings=(no_url(subject, node),),
            title=title,
            other_titles=other_titles,
        )
        yield Distribution(declaration, self._mentions(subject, via, owners), None, owners.addresses)

    def _titles(self, subject: str, node: Node, owners: Owners) -> tuple[str | None, tuple[str, ...]]:
        """A dump in VoID has no node, and so no title, of its own."""
        own = () if subject in owners.subjects else self._datasets.titles(node)
        return own[0] if own else None, (own[1:] + owners.other_titles)[:MOST_TITLES]

    def _mentions(self, subject: str, via: Property, owners: Owners) -> tuple[Mention, ...]:
        return (Mention(subject, self._graph.spelling(via), owners.subjects),) if self._with_mentions else ()

    def _is_repeated(self, landing_page: str, owners: Owners, restricted: bool) -> bool:
        """All the distributions of a dataset often give one landing page. This spares us merging them later."""
        if (key := (landing_page, owners.subjects, restricted)) in self._landing_pages:
            return not self._with_mentions
        if len(self._landing_pages) >= _REMEMBERED:
            self._landing_pages.clear()
        self._landing_pages.add(key)
        return False

    def _owners(self, subject: str, node: Node, subjects: list[str]) -> tuple[Owners, bool]:
        """The datasets of a distribution or a data service, and whether it has any. A VoID dataset is its own."""
        if len(subjects) == 1 and "dcat:endpointURL" not in node and vocabulary.SERVES not in node:
            return self._datasets.owners((subjects[0],)), True
        if not subjects or "dcat:endpointURL" in node:
            for distribution in self._graph.subjects(Edge.SERVICE, subject):
                subjects += self._graph.subjects(Edge.DISTRIBUTION, distribution)
        subjects += map(text_of, node.get(vocabulary.SERVES, ()))
        own = [subject] if not subjects and any(sign in node for sign in _DATASET_SIGNS) else []
        return self._datasets.owners(tuple(dict.fromkeys(subjects or own))), bool(subjects)


def _urls(node: Node, *, is_owned: bool) -> _Urls:
    # Logos and videos have a contentUrl too.
    found: _Urls = []
    for via in vocabulary.URLS:
        if via in node and (is_owned or via != "schema:contentUrl"):
            for term in node[via] if len(node[via]) == 1 else dict.fromkeys(node[via]):
                found.append((via, text_of(term)))
    return found


def _is_erased(owners: Owners) -> bool:
    return bool(owners.subjects) and not owners.datasets


def _is_inside_archive(node: Node) -> bool:
    """Croissant gives the path of an archive's member as its contentUrl."""
    return not _CONTAINED_IN.isdisjoint(node)


def _has_service_with_url(graph: Graph, node: Node) -> bool:
    return any("dcat:endpointURL" in graph.node(service) for service in node.get(vocabulary.SERVICE, ()))


def _description_url(node: Node) -> str | None:
    urls = (normal_url(text_of(term)) for term in node.get(vocabulary.ENDPOINT_DESCRIPTION, ()))
    # Some catalogues describe the service here in words, which were resolved like a relative URL.
    return min((url for url in urls if url.startswith(("http://", "https://")) and url.count("%20") < 3), default=None)


def _endpoints(graph: Graph, node: Node, urls: _Urls, declared: DeclaredFormat) -> set[str]:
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
    terms = values(node, vocabulary.PROTOCOL)
    return bool(terms) and any(_SPARQL_PROTOCOL.match(text_of(term).strip()) for term in terms)
