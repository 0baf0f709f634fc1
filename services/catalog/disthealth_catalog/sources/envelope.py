"""RDF/XML records inside the XML of a harvesting protocol."""

from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element, tostring

from msgspec.structs import replace

from disthealth_catalog.pages import PageContent
from disthealth_catalog.sources import rdf
from disthealth_catalog.sources.syntax_errors import mended_xml
from disthealth_catalog.statements import Statements
from disthealth_core import formats
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.xml_stream import Placed, elements, local_name
from disthealth_core.text import tidy

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_VOCABULARIES = ("http://www.w3.org/ns/dcat#", "http://schema.org/", "https://schema.org/")


def parts(content: PageContent, names: Container[str], protocol: str) -> Iterator[Placed]:
    """The outermost elements with these names."""
    blank_lines, chunks = mended_xml(content.chunks)
    try:
        yield from elements(chunks, names, content.page.charset)
    except InvalidError as error:
        line = (error.line or 1) + blank_lines
        raise NotJudgedError(f"Invalid XML in the {protocol} answer, on line {line}: {error.reason}.") from None


def child(parent: Element, name: str) -> Element | None:
    return next((one for one in parent if local_name(one.tag) == name), None)


def words_of(element: Element) -> str:
    return tidy(" ".join("".join(element.itertext()).split()), 300)


def read_record(path: tuple[Element, ...], record: Element, content: PageContent, statements: Statements) -> bool:
    """Read the RDF in an element that stands in those of `path`, and tell whether it had any."""
    namespaces = {name: value for one in (*path, record) for name, value in one.items() if name.startswith("xmlns")}
    prefix, _, name = record.tag.rpartition(":")
    namespace = namespaces.get(f"xmlns:{prefix}" if prefix else "xmlns")
    if (namespace, name) != (_RDF, "RDF") and namespace not in _VOCABULARIES:
        return sum(read_record((*path, record), one, content, statements) for one in record) > 0
    record.attrib, record.tail = namespaces | record.attrib, None
    text = tostring(record, encoding="unicode").encode()
    page = replace(content.page, charset=None)
    try:
        rdf.read_as(
            formats.RDF_XML, content._replace(page=page, chunks=iter([text]), reopen=lambda: iter([text])), statements
        )
    except NotJudgedError as error:
        about = (value for one in record.iter() for key, value in one.items() if local_name(key) == "about")
        raise type(error)(f"In the record about {tidy(next(about, 'a blank node'), 200)}: {error}") from None
    return True
