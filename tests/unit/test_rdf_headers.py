"""What an answer's headers mean for the RDF in its body."""

import pytest

from disthealth_core.content.archives import Document
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions
from tests.support.samples import JSONLD, XML, about_ship

FAULT = b'<?xml version="1.0"?>\n<fault xmlns="urn:api:"><code>500</code><text>Export failed</text></fault>'
LIEGE = "<t:name>Liège</t:name>"
OWL = b'<Ontology xmlns="http://www.w3.org/2002/07/owl#" ontologyIRI="urn:o"><Declaration/></Ontology>'


def values(body, syntax, **options):
    found = []

    def take(quads):
        before = len(found)
        found.extend(quad.object.value for quad in quads)
        return len(found) - before

    parse(Document(None, syntax, iter([body])), ParseOptions(url="http://127.0.0.1/dump", take=take, **options))
    return found


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        (about_ship(LIEGE, "").encode("latin-1"), "ISO-8859-1"),
        (about_ship(LIEGE, '<?xml version="1.0" encoding="UTF-8"?>').encode(), "ISO-8859-1"),
        (about_ship(LIEGE, '<?xml version="1.0" encoding="ISO-8859-1"?>').encode("latin-1"), "utf-8"),
        (about_ship(LIEGE, "").encode("utf-8-sig"), "ISO-8859-1"),
        (about_ship(LIEGE, "").encode(), "us-ascii"),
    ],
)
def test_the_charset_counts_for_rdf_xml_that_names_no_encoding(body, charset):
    assert values(body, XML, charset=charset) == ["Liège"]


@pytest.mark.parametrize(
    "body",
    [
        b'{"name": "Map"}',
        b'[{"name": "Map"}]',
        b'{"@graph": [{"title": "Map"}], "@context": {"title": "t:title"}}',
    ],
)
def test_a_linked_context_comes_before_the_documents_own(body):
    contexts = {"http://127.0.0.1/context": b'{"@context": {"name": "urn:t:name", "t": "urn:t:"}}'}
    assert values(body, JSONLD, link_context="context", contexts=contexts) == ["Map"]


def test_xml_without_an_rdf_term_is_rdf_only_when_it_is_served_as_such():
    assert values(b'<Mill xmlns="urn:t:"><name>Hope</name></Mill>', XML) == ["urn:t:Mill", "Hope"]
    assert values(about_ship(LIEGE, "").encode(), XML, served_as_rdf=False) == ["Liège"]
    with pytest.raises(InvalidError, match=r"on line 2: .* no RDF term, with the root <fault>.*500 Export failed"):
        values(FAULT, XML, served_as_rdf=False)


def test_owl_xml_is_not_broken_rdf_xml():
    with pytest.raises(NotJudgedError, match="OWL/XML"):
        values(OWL, XML)
