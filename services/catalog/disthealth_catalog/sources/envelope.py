"""RDF/XML records inside the XML of a harvesting protocol."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from disthealth_catalog.sources import rdf
from disthealth_catalog.sources.kind import PageContent
from disthealth_catalog.sources.slips import without_forbidden_characters
from disthealth_catalog.statements import Statements
from disthealth_core import formats
from disthealth_core.content.chunks import count_lines
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.text import tidy

Element = Any
_ROOT = re.compile(rb"(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>|\s)*+<(?:[\w.-]+:)?([\w.-]+)", re.DOTALL)
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}RDF"
_DESCRIPTIONS = ("{http://www.w3.org/ns/dcat#}", "{http://schema.org/}", "{https://schema.org/}")


def root_of(content: PageContent) -> str:
    """The name of the root element, without its prefix."""
    found = _ROOT.match(content.start)
    return found[1].decode() if found else ""


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2] if element is not None and isinstance(element.tag, str) else ""


def words_of(element: Element) -> str:
    return tidy(" ".join("".join(element.itertext()).split()), 300)


def elements(content: PageContent, protocol: str) -> Iterator[Element]:
    """Each element as it ends. The caller clears those that it is done with."""
    from lxml import etree

    parser = etree.XMLPullParser(resolve_entities="internal", no_network=True, huge_tree=True)
    chunks = without_forbidden_characters(content.chunks)
    first = next(chunks, b"")
    # Blank lines before the XML declaration are an error to XML, and after it they keep the lines' numbers.
    blank_lines = b"\n" * count_lines(first[: len(first) - len(first.lstrip())])
    try:
        parser.feed(re.sub(rb"\A\s*(<\?xml.*?\?>|)", lambda found: found[1] + blank_lines, first, count=1))
        for chunk in chunks:
            yield from (element for _, element in parser.read_events())
            parser.feed(chunk)
        parser.close()
    except etree.XMLSyntaxError as error:
        reason = re.sub(r", line \d+, column \d+$", "", error.msg).strip()
        raise NotJudgedError(f"Invalid XML in the {protocol} answer, on line {error.lineno}: {reason}.") from None
    yield from (element for _, element in parser.read_events())


def read_record(record: Element, content: PageContent, statements: Statements) -> bool:
    """Read the RDF in a record, and tell whether it had any."""
    from lxml import etree

    if not isinstance(record.tag, str):
        return False
    if record.tag != _RDF and not record.tag.startswith(_DESCRIPTIONS):
        return sum(read_record(child, content, statements) for child in record) > 0
    text = etree.tostring(record, encoding="utf-8", with_tail=False)
    page = replace(content.page, charset=None)
    part = content._replace(page=page, chunks=iter([text]), reopen=lambda: iter([text]))
    rdf.read_as(formats.RDF_XML, part, statements, first_line=record.sourceline or 1)
    return True
