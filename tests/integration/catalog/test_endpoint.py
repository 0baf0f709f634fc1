"""Catalogues in a SPARQL endpoint, which here is pyoxigraph's store behind a loopback server."""

import re
from urllib.parse import parse_qs

import pytest
from pyoxigraph import NamedNode, QueryResultsFormat, QuerySolutions, RdfFormat, Store, serialize

from disthealth.errors import SourceError
from disthealth_catalog.sources import endpoint
from tests.support.catalogues import AT, PROTOCOL, read
from tests.support.samples import HTML, NT, PREFIXES, RESULTS, WEB_PAGE
from tests.support.site import Page


def fleet(count):
    return PREFIXES + "".join(
        f"""<urn:set:{n}> a dcat:Dataset; dct:title "Set {n}"; dct:publisher [ foaf:name "Port" ]; dcat:distribution
        [ dcat:downloadURL <{AT}{n}>; dct:format [ rdf:value "text/csv" ]; dcat:byteSize {n} ],
        [ dcat:accessService [ dcat:endpointURL <{AT}q{n}>; dct:conformsTo {PROTOCOL} ] ] .\n"""
        for n in range(count)
    )


def one_large_dataset(node):
    return PREFIXES + "".join(
        f"<urn:set> dcat:distribution {node(n)} . {node(n)} dcat:downloadURL <{AT}{n}> .\n" for n in range(30)
    )


def answering(text, graph=None, rewrite=str, cut_at=None):
    store = Store()
    store.load(text, RdfFormat.TURTLE, to_graph=graph, lenient=True)

    def answer(asked):
        (query,) = parse_qs(asked.body.decode() or asked.query)["query"]
        result = store.query(rewrite(query))
        if isinstance(result, QuerySolutions):
            return Page(result.serialize(format=QueryResultsFormat.JSON), RESULTS)
        return Page(serialize(list(result)[:cut_at], format=RdfFormat.N_TRIPLES), NT)

    return answer


@pytest.mark.parametrize("graph", [None, NamedNode("urn:graph")])
async def test_an_endpoint_gives_in_pages_what_its_file_gives(site, saved, monkeypatch, graph):
    monkeypatch.setattr(endpoint, "DATASETS_PER_PAGE", 2)
    monkeypatch.setattr(endpoint, "KEYS_PER_QUERY", 4)
    text = fleet(5) + f"[] void:dataDump <{AT}v.nt> . <urn:s s> s:distribution [ s:contentUrl '{AT}s' ] ."
    text += f"<urn:stray> dcat:downloadURL <{AT}stray> ."
    site.pages["/sparql"] = answering(text, graph)
    found, wanted = await read(endpoints=[f"{site.url}/sparql"]), await read(saved(text))
    assert [(one.id, one.size, one.datasets) for one in found] == [(one.id, one.size, one.datasets) for one in wanted]
    assert len(found) == 13


async def test_queries_avoid_the_faults_of_virtuoso(site, monkeypatch):
    def as_virtuoso(query):
        """In its comparisons, a letter with an accent in a literal sorts after the same letter in an IRI."""
        if re.search(r"VALUES \?root { \S+ }", query):
            return "The estimated execution time exceeds the limit."
        return re.sub(r'(?<=[>=] )"[^"]*"', lambda literal: literal[0].replace("é", "\U0010fffd"), query)

    monkeypatch.setattr(endpoint, "KEYS_PER_QUERY", 2)
    site.pages["/sparql"] = answering(fleet(3).replace("urn:set:", "urn:sét:"), rewrite=as_virtuoso)
    assert len(await read(endpoints=[f"{site.url}/sparql"])) == 6


@pytest.mark.parametrize(("text", "count"), [(fleet(6), 12), (one_large_dataset("<urn:d:{}>".format), 30)], ids=[0, 1])
async def test_an_endpoint_that_cuts_answers_silently_is_asked_for_less(site, text, count):
    site.pages["/sparql"] = answering(text, cut_at=25)
    found = await read(endpoints=[f"{site.url}/sparql"])
    assert (len(found), [one.warnings for one in found if one.warnings]) == (count, [])


@pytest.mark.parametrize(
    ("page", "says"),
    [
        (Page(WEB_PAGE, HTML), "answers a SELECT query with text/html"),
        (Page(status=500), "500"),
        (Page(b"Error SR353: too many rows\n\nSELECT", "text/plain", status=500), "Error. Error SR353: too many rows$"),
        (answering(""), "declares no dataset"),
        (answering(fleet(1), rewrite=lambda query: re.sub('> "urn[^"]*"', '> ""', query)), "same datasets again"),
        (answering(fleet(2), rewrite=lambda query: query.replace('> ""', '> "urn:set:0"')), "counts 2 datasets"),
        (answering(one_large_dataset("_:d{}".format), cut_at=25), "cuts its answers at 25 .*ResultSetMaxRows"),
    ],
    ids=range(7),
)
async def test_an_endpoint_without_a_whole_catalogue_is_refused(site, page, says, monkeypatch):
    monkeypatch.setattr("disthealth_catalog.reader._PAUSE_S", 0)
    site.pages["/sparql"] = page
    with pytest.raises(SourceError, match=f"/sparql: .*{says}"):
        await read(endpoints=[f"{site.url}/sparql"])
