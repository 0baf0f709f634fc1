"""A catalogue in a SPARQL endpoint.

A page is some datasets with all that hangs from them, since a blank node means nothing in another answer. Endpoints
cut long answers without a word, so every answer is held against a COUNT of what it should have been.
"""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from itertools import filterfalse
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from disthealth_catalog import vocabulary
from disthealth_catalog.downloads import Download
from disthealth_catalog.loading import ACCEPT_RDF, PageLoader, PartialReadError
from disthealth_core import formats
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.signatures import without_gzip
from disthealth_core.text import counted

DATASETS_PER_PAGE = 200
# Virtuoso refuses to sort more than 10,000 rows.
KEYS_PER_QUERY = 5000
# Datasets differ in size, so a page is planned to stay this far below the point where answers are cut.
_FILLED_SHARE = 0.75
_RESULTS_BYTES = 20_000_000
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_WRITABLE_IRI = re.compile(r"""[A-Za-z][\w+.-]*:[^\x00-\x20<>"{}|^`\\]*""")
_LINKS = (
    *(*vocabulary.DISTRIBUTION, *vocabulary.PUBLISHER, *vocabulary.MEDIA_TYPE, *vocabulary.COMPRESSION),
    *(*vocabulary.CONTACT, "vcard:hasEmail", vocabulary.SERVICE, vocabulary.CHECKSUM, vocabulary.ACCESS_RIGHTS),
    *(*vocabulary.CREATOR, vocabulary.FREQUENCY),
)
_ROOT_PROPERTIES = (*vocabulary.DISTRIBUTION, "void:dataDump", "void:sparqlEndpoint", "dcat:endpointURL")
# Paging, and a catalogue's list of its datasets, mean nothing here.
_UNWANTED = (
    *(*vocabulary.MEMBER, *vocabulary.SUBCATALOGUE, *vocabulary.ITEM),
    *(*vocabulary.NEXT_PAGE, *vocabulary.PREVIOUS_PAGE, vocabulary.TOTAL),
)

T = TypeVar("T")


class _Binding(msgspec.Struct):
    value: str


class _Rows(msgspec.Struct):
    bindings: list[dict[str, _Binding]]


class _Results(msgspec.Struct):
    results: _Rows


async def read_endpoint(loader: PageLoader) -> None:
    """From the default graph, or from the named graphs if that holds no dataset."""
    for in_named_graphs in (False, True):
        if await _Endpoint(loader, in_named_graphs).read():
            return


class _Endpoint:
    def __init__(self, loader: PageLoader, in_named_graphs: bool) -> None:
        self._loader, self._in_named_graphs = loader, in_named_graphs
        # A distribution that belongs to no dataset is listed from a file, so it is a root too.
        unowned = " ".join(f"MINUS {{ ?owner <{iri}> ?root }}" for iri in vocabulary.iris(*vocabulary.DISTRIBUTION))
        stray = f"{_having('dcat:downloadURL', 'dcat:accessURL')} {unowned}"
        self._is_root = self._where(f"{{ {_having(*_ROOT_PROPERTIES)} }} UNION {{ {stray} }}", "h")
        # The most statements that one answer is known to hold, once one has been cut.
        self._cut_at: int | None = None
        self._page_size = DATASETS_PER_PAGE

    async def read(self) -> int:
        named, blank = await self._count_roots("isIRI"), await self._count_roots("isBlank")
        found = 0
        async for keys in self._keys():
            found += len(keys)
            await self._read_in_pages(list(filter(_WRITABLE_IRI.fullmatch, keys)), self._by_iri)
            for key in filterfalse(_WRITABLE_IRI.fullmatch, keys):
                await self._read_in_pages([key], self._by_iri)
        if found < named:
            raise PartialReadError(f"The endpoint counts {counted(named, 'dataset')}, and gives {found:,}.")
        await self._read_in_pages(range(blank), self._by_position)
        if blank and await self._count_roots("isBlank") != blank:
            raise PartialReadError("The endpoint's datasets changed during the reading.")
        return found + blank

    async def _keys(self) -> AsyncIterator[list[str]]:
        """The IRIs of the datasets, each batch after the last of the one before. Virtuoso refuses a high OFFSET."""
        last, seen = "", set[str]()
        while True:
            where = f"{self._is_root} FILTER(isIRI(?root) && STR(?root) > {_as_text(last)})"
            keys = await self._select(
                f"SELECT DISTINCT (STR(?root) AS ?value) {{ {where} }} ORDER BY ?value LIMIT {KEYS_PER_QUERY}"
            )
            if not keys:
                return
            if (last := keys[-1]) in seen:
                raise NotJudgedError("The endpoint ignores our filter, and gives the same datasets again.")
            seen.add(last)
            yield keys

    async def _read_in_pages(self, roots: Sequence[T], selection_of: Callable[[Sequence[T]], str]) -> None:
        start = 0
        while some := roots[start : start + self._page_size]:
            statements = self._statements(selection_of(some))
            expected = await self._count(f"{{ {statements} }}")
            if await self._read_page(statements, expected, is_smallest=len(some) == 1):
                start += len(some)
            if self._cut_at is not None:
                fitting = int(_FILLED_SHARE * self._cut_at * len(some) / max(expected, 1))
                self._page_size = max(1, min(fitting, DATASETS_PER_PAGE))

    def _by_iri(self, roots: Sequence[str]) -> str:
        if not _WRITABLE_IRI.fullmatch(roots[0]):
            return f"{{ SELECT DISTINCT ?root {{ {self._is_root} FILTER(STR(?root) = {_as_text(roots[0])}) }} }}"
        # Virtuoso plans so badly for a single value that it refuses the query, so that one is given twice.
        listed = " ".join(f"<{root}>" for root in ([*roots, *roots] if len(roots) == 1 else roots))
        return f"VALUES ?root {{ {listed} }}"

    def _by_position(self, roots: Sequence[int]) -> str:
        """A blank node has no key. Virtuoso allows any OFFSET on a sorted subquery."""
        ordered = f"SELECT DISTINCT ?root {{ {self._is_root} FILTER(isBlank(?root)) }} ORDER BY ?root"
        return f"{{ SELECT ?root {{ {{ {ordered} }} }} LIMIT {len(roots)} OFFSET {roots[0]} }}"

    async def _read_page(self, statements: str, expected: int, *, is_smallest: bool) -> bool:
        """False, with nothing kept, when these datasets must be asked for again, and perhaps fewer of them."""
        if self._cut_at is None or expected <= self._cut_at:
            summary = await self._loader.parse(await self._construct(statements), expected_statements=expected)
            if summary.statements >= expected:
                return True
            # An edit between the two queries looks like a cut too.
            if await self._count(f"{{ {statements} }}") < expected:
                return False
            self._cut_at = summary.statements
        if is_smallest:
            await self._read_in_slices(statements, expected, self._cut_at)
        return is_smallest

    async def _read_in_slices(self, statements: str, expected: int, size: int) -> None:
        """For one dataset that is larger than any answer."""
        refusal = NotJudgedError(
            f"The endpoint cuts its answers at {counted(size, 'statement')}, and one dataset has {expected:,}. "
            "Raise that limit (ResultSetMaxRows in Virtuoso), or read a dump of the catalogue."
        )
        if not size:
            raise refusal
        for start in range(0, expected, size):
            part = f"SELECT ?s ?p ?o {{ {{ {statements} ORDER BY ?s ?p ?o }} }} LIMIT {size} OFFSET {start}"
            summary = await self._loader.parse(await self._construct(part))
            if summary.has_blank_nodes or summary.statements < min(size, expected - start):
                raise refusal

    def _statements(self, selection: str) -> str:
        def step(start: str, end: str) -> str:
            return f"{start} ?{end}Link ?{end} {_one_of(f'?{end}Link', _LINKS)}"

        # Each branch repeats the selection: engines that join after a union would otherwise read the whole store.
        branches = (
            f"{{ {selection} {self._where(pattern, 'g')} }}"
            for pattern in (
                "?root ?p ?o BIND(?root AS ?s)",
                f"{step('?root', 's')} ?s ?p ?o",
                f"{step('?root', 'near')} {step('?near', 's')} ?s ?p ?o",
            )
        )
        wanted = (name for name in vocabulary.PROPERTIES.values() if name not in _UNWANTED)
        return f"SELECT DISTINCT ?s ?p ?o {{ {' UNION '.join(branches)} {_one_of('?p', wanted)} }}"

    def _where(self, pattern: str, graph: str) -> str:
        return f"GRAPH ?{graph} {{ {pattern} }}" if self._in_named_graphs else pattern

    async def _count_roots(self, test: str) -> int:
        return await self._count(f"{{ SELECT DISTINCT ?root {{ {self._is_root} FILTER({test}(?root)) }} }}")

    async def _count(self, pattern: str) -> int:
        counts = await self._select(f"SELECT (COUNT(*) AS ?value) {{ {pattern} }}")
        if (count := vocabulary.whole_number(counts[0]) if counts else 0) is None:
            raise NotJudgedError("It answers a COUNT query with something other than a number.")
        return count

    async def _select(self, query: str) -> list[str]:
        download = await self._ask(query, formats.SPARQL_JSON)
        with download.path.open("rb") as file:
            body = without_gzip(file.read(_RESULTS_BYTES), _RESULTS_BYTES)
        download.path.unlink()
        try:
            return [row["value"].value for row in msgspec.json.decode(body, type=_Results).results.bindings]
        except (ValueError, KeyError, RecursionError, msgspec.DecodeError):
            served = download.served or "no type"
            raise NotJudgedError(f"It answers a SELECT query with {served}, and not with the results.") from None

    async def _construct(self, statements: str) -> Download:
        download = await self._ask(f"CONSTRUCT {{ ?s ?p ?o }} WHERE {{ {{ {statements} }} }}", ACCEPT_RDF)
        if download.served in (formats.HTML, *formats.SPARQL_TYPES):
            raise NotJudgedError(f"It answers a CONSTRUCT query with {download.served}, and not with RDF.")
        return download

    async def _ask(self, query: str, accept: str) -> Download:
        form = urlencode({"query": query}).encode()
        return await self._loader.download(self._loader.source.url, _FORM | {"Accept": accept}, form)


def _having(*names: str) -> str:
    return f"?root ?is ?any FILTER(?is IN ({', '.join(f'<{iri}>' for iri in vocabulary.iris(*names))}))"


def _one_of(variable: str, names: Iterable[str]) -> str:
    """Compared as text, since Virtuoso would look up each IRI for each node, which takes thirty times as long."""
    return f"FILTER(STR({variable}) IN ({', '.join(map(_as_text, vocabulary.iris(*names)))}))"


def _as_text(iri: str) -> str:
    """Virtuoso compares an IRI's text with a literal in the wrong encoding, and with another IRI's in the right one."""
    literal = json.dumps(iri, ensure_ascii=False)
    # Other engines make no IRI of text that has a blank in it.
    return literal if iri.isascii() else f"COALESCE(STR(IRI({literal})), {literal})"
