"""A web page that describes data in JSON-LD scripts, microdata or RDFa."""

import json
import re
from html.parser import HTMLParser
from typing import Any

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth_catalog.iris import joined
from disthealth_catalog.pages import PageContent
from disthealth_catalog.sources import rdf
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import EMPTY_IRI
from disthealth_core import formats
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.signatures import is_web_page
from disthealth_core.iris import as_iri
from disthealth_core.text import in_bytes

# A page is held whole, at many times its size.
_MOST_BYTES = 50_000_000
# Part of a page, as people paste it. An IRI opens with "<" too, and a description may well quote a script.
_MARKUP = re.compile(rb"<(?:[!?]|[A-Za-z][A-Za-z0-9]*[\s>])")
_ANNOTATED = re.compile(rb"<script[\s>]|\s(?:itemscope|typeof\s*=|vocab\s*=)")
_WIDE_PAGE = re.compile(r"\s*<(?:!doctype\s+html|html)", re.IGNORECASE)
# What page authors wrap a script in, for browsers that are long gone.
_WRAPPER = re.compile(
    r"\A\s*(?://\s*|/\*\s*)?(?:<!--|<!\[CDATA\[)(?:\s*\*/)?|(?://\s*|/\*\s*)?(?:-->|\]\]>)(?:\s*\*/)?\s*\Z"
)
_ABOUT_DATA = re.compile("dataset|distribution|datacatalog|dcat[:#]", re.IGNORECASE)
_DECLARES_DATA = re.compile(r"""type\W+[\w:/.#]*data(?:set|catalog)\b|(?:distribution|dataset)["']?\s*:""", re.I)
_MISREAD = Notice(
    code="wrong-encoding",
    message="Some bytes of the page do not fit its encoding, and were replaced. Declare its charset, or use UTF-8.",
)


def recognises(content: PageContent) -> bool:
    start = content.start
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return _WIDE_PAGE.match(start.decode("utf-16", "replace")) is not None
    is_markup = _MARKUP.match(start) is not None and b"rdf:RDF" not in start
    return is_web_page(start) or (is_markup and (content.hint == formats.HTML or bool(_ANNOTATED.search(start))))


def read(content: PageContent, statements: Statements) -> None:
    text = _decoded(content, statements)
    markup = _Markup()
    markup.feed(text)
    if markup.open_script:
        raise NotJudgedError(f"The page ends inside the script on line {markup.open_script[0]}.")
    statements.base = as_iri(joined(content.page.base, markup.base or "")) or content.page.base
    documents = [_as_json(script, line) for line, script in markup.scripts if _ABOUT_DATA.search(script)]
    for document in documents:
        _read_json(document, content, statements)
    # Many pages say the same in several ways, and the less exact ones would add distributions that lack a type.
    if markup.has_microdata and not statements.summary.distributions:
        _read_json(_microdata(text, statements.base), content, statements)
    if markup.has_rdfa and not statements.summary.distributions:
        _read_json(_rdfa(text, statements.base), content, statements)
    if content.page.number == 1:
        rdf.require_context(json.dumps(documents), statements)
    elif not statements.summary.has_content:
        raise NotJudgedError("It is a web page that describes no data, such as a login or error page.")


def _decoded(content: PageContent, statements: Statements) -> str:
    from w3lib.encoding import html_to_unicode

    body = bytearray()
    for chunk in content.chunks:
        body += chunk
        if len(body) > _MOST_BYTES:
            raise NotJudgedError(f"It is a web page over the limit of {in_bytes(_MOST_BYTES)}.")
    charset = content.page.charset
    _, text = html_to_unicode(charset and f"text/html; charset={charset}", bytes(body))
    if text.count("\ufffd") > body.count("\ufffd".encode()):
        statements.summary.warnings += (_MISREAD,)
    return text


def _read_json(document: object, content: PageContent, statements: Statements) -> None:
    page, text = replace(content.page, link_context=None), json.dumps(document).encode()
    rdf.read_as(formats.JSON_LD, content._replace(page=page, chunks=iter([text])), statements)


def _as_json(script: str, line: int) -> object:
    try:
        # Not strict: templates put real line breaks in descriptions.
        return json.loads(_WRAPPER.sub(lambda wrapper: "\n" * wrapper[0].count("\n"), script), strict=False)
    except json.JSONDecodeError as error:
        # A broken breadcrumb trail is not our concern, though it leads through "Datasets".
        if not _DECLARES_DATA.search(script):
            return []
        raise NotJudgedError(f"Invalid JSON-LD on line {line + error.lineno - 1}: {error.msg}.") from None
    except RecursionError:
        raise NotJudgedError(f"The JSON-LD script on line {line} is nested too deeply.") from None


def _microdata(text: str, base: str) -> object:
    from extruct.w3cmicrodata import MicrodataExtractor

    tree = _tree(text)
    # The library would resolve an empty link to the page itself, and give up on the whole page at a malformed one.
    for element in tree.xpath("//*[@itemprop and (@href or self::a or self::link)]"):
        link = element.get("href", "").strip()
        element.tag = "meta"
        element.set("content", link and joined(base, link))
    return [_as_node(item, "http://schema.org/") for item in MicrodataExtractor().extract_items(tree, base)]


def _as_node(item: Any, vocabulary: str) -> Any:
    """A microdata item in JSON-LD. Its properties are in the vocabulary of its type, or else of the item around it."""
    if isinstance(item, list):
        return [_as_node(one, vocabulary) for one in item]
    if not isinstance(item, dict):
        return item
    types = [item["type"]] if isinstance(item.get("type"), str) else item.get("type", [])
    if types:
        vocabulary = re.sub("[^/#]*$", "", types[0]).replace("//www.schema.org", "//schema.org")
    properties = {
        name if ":" in name else vocabulary + name: _as_node(value, vocabulary)
        for name, value in item.get("properties", {}).items()
    }
    types = [one.replace("//www.schema.org", "//schema.org") for one in types]
    return {"@type": types, **({"@id": item["id"]} if "id" in item else {}), **properties}


def _rdfa(text: str, base: str) -> object:
    from extruct.rdfa import RDFaExtractor
    from extruct.xmldom import XmlDomHTMLParser

    tree = _tree(text, XmlDomHTMLParser)
    # Without the RDFa 1.0 that a page may ask for, which lacks `vocab` and the usual prefixes.
    tree.attrib.pop("version", None)
    # An empty link would be resolved to the page itself.
    for element in tree.xpath(
        "//*[contains(translate(@property, 'rl', 'RL'), 'URL')][@href][not(normalize-space(@href))]"
    ):
        element.set("href", EMPTY_IRI)
    return RDFaExtractor().extract_items(tree, base_url=base)


def _tree(text: str, parser: Any = None) -> Any:
    import lxml.html

    return lxml.html.document_fromstring(text.encode(), (parser or lxml.html.HTMLParser)(encoding="utf-8"))


class _Markup(HTMLParser):
    """One quick pass, which spares most pages the slow import of the libraries for microdata and RDFa."""

    def __init__(self) -> None:
        super().__init__()
        self.scripts: list[tuple[int, str]] = []
        self.open_script: tuple[int, list[str]] | None = None
        self.base: str | None = None
        self.has_microdata = self.has_rdfa = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "base" and self.base is None:
            self.base = attributes.get("href")
        elif tag == "script" and attributes.get("type", "").strip().lower().startswith("application/ld+json"):
            self.open_script = self.getpos()[0] + (self.get_starttag_text() or "").count("\n"), []
        self.has_microdata |= any(_ABOUT_DATA.search(attributes.get(name, "")) for name in ("itemtype", "itemprop"))
        self.has_rdfa |= any(_ABOUT_DATA.search(attributes.get(name, "")) for name in ("typeof", "property", "rel"))

    def handle_data(self, data: str) -> None:
        if self.open_script:
            self.open_script[1].append(data)

    def handle_endtag(self, tag: str) -> None:
        if tag == "script" and self.open_script:
            self.scripts.append((self.open_script[0], "".join(self.open_script[1])))
            self.open_script = None
