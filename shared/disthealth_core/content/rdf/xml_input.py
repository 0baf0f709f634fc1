"""XML checked by expat, and rewritten into the part of XML that pyoxigraph reads. Lines keep their numbers.

pyoxigraph alone accepts a file that stops between elements, names no line, expands entities without
limit, and refuses other encodings and several valid spellings.
"""

import codecs
import re
from html import escape
from urllib.parse import urljoin
from xml.parsers import expat

from disthealth_core.content.chunks import Chunks, count_lines, excerpt_of, peek
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.xml_text import TextJoiner, safe_end
from disthealth_core.text import tidy

MAX_ENTITY_CHARS = 64 * 1024
MAX_PROLOG_BYTES = 4 * 2**20

TAG = re.compile(rb"""<(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+>""")
_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*?\sencoding\s*=\s*[\"']([A-Za-z][\w.-]*)")
_WIDE = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_REFERENCE = re.compile(r"&([^#&;\s]+);")
_BOMB = f"Its entities expand past the limit of {MAX_ENTITY_CHARS:,} characters each, or 100 times the file."
_NO_LANGUAGE = re.compile(rb"(xml:lang\s*=\s*)(?:\"\"|'')")
_EMPTY_LITERAL = re.compile(rb"(<[^<>]*?parseType\s*=\s*[\"'])Literal([\"'][^<>]*(?:/>|>(?=</)))")
_RELATIVE_BASE = re.compile(rb"(xml:base\s*=\s*([\"']))(?![A-Za-z][\w+.-]*:|&)((?:(?!\2)[^<>])*)")
_ATTRIBUTE = re.compile(rb"\s([^\s=]+)\s*=\s*(?:\"[^\"]*\"|'[^']*')")
_BESIDE_PARSE_TYPE = re.compile(rb"(?i:xml).*|(?:.*:)?(?:parseType|ID|annotation|annotationNodeID|version|dir)")


class XmlInput:
    def __init__(self, base: str, charset: str | None = None) -> None:
        self._base, self._charset = escape(base), charset
        # The rewritten document up to the end of its root's start tag, and that root's name.
        self.opening, self.root = b"", ""
        # What expat found. It is raised after the parser has had the chunk, which may hold an earlier error.
        self.error: InvalidError | None = None
        # Set when the document uses a part of XML that makes pyoxigraph's complaints unreliable.
        self.beyond_us: str | None = None
        # An empty parseType="Literal" has attributes that the grammar forbids there.
        self.has_overloaded_literal = False
        self.column = 0
        self._entities: dict[str, str] = {}
        self._root: tuple[str, int] | None = None
        self._expat = expat.ParserCreate("utf-8")
        for name, handler in self._handlers().items():
            setattr(self._expat, name, handler)

    def prepared(self, chunks: Chunks) -> Chunks:
        held, in_prolog, joiner = b"", True, TextJoiner()
        for chunk in in_utf8(chunks, self._charset):
            self._check(chunk, final=False)
            held += chunk
            if in_prolog:
                if self._root is None:
                    self._require_sound(held)
                    continue
                held, in_prolog = self._with_plain_prolog(held, *self._root), False
            # A respelling never spans a ">", so that is where chunks are cut.
            end = len(held) if self.error else safe_end(held)
            yield self._respelled(joiner.joined(held[:end]))
            held = held[end:]
            if self.error:
                raise self.error
        self._check(b"", final=True)
        if in_prolog:
            self._require_sound(held)
        yield held
        if self.error:
            raise self.error

    def _respelled(self, text: bytes) -> bytes:
        """Each new spelling gives the same number of statements, and is as valid."""
        if b"xml:lang" in text:
            text = _NO_LANGUAGE.sub(rb'\1"und"', text)
        if b"parseType" in text and (b'Literal"' in text or b"Literal'" in text):
            text = _EMPTY_LITERAL.sub(self._as_empty_node, text)
        if b"xml:base" in text:
            text = _RELATIVE_BASE.sub(self._as_absolute_base, text)
        return text

    def _as_empty_node(self, tag: re.Match[bytes]) -> bytes:
        if all(map(_BESIDE_PARSE_TYPE.fullmatch, _ATTRIBUTE.findall(tag[0]))):
            return tag[1] + b"Resource" + tag[2]
        self.has_overloaded_literal = True
        return tag[0]

    def _as_absolute_base(self, attribute: re.Match[bytes]) -> bytes:
        try:
            return attribute[1] + urljoin(self._base, attribute[3].decode()).encode()
        except ValueError:
            return attribute[0]

    def _check(self, chunk: bytes, *, final: bool) -> None:
        try:
            self._expat.Parse(chunk, final)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            if "amplification" in reason:
                raise NotJudgedError(_BOMB) from None
            if reason == expat.errors.XML_ERROR_NO_MEMORY:
                raise MemoryError from None
            if final and self._root:
                reason = "the file ends before its last element is closed"
            self.error = InvalidError(f"the XML is not well-formed: {reason}", error.lineno)
            self.column = error.offset

    def _require_sound(self, prolog: bytes) -> None:
        if self.error and self.error.line:
            line = b"".join(prolog.splitlines()[self.error.line - 1 : self.error.line])
            raise InvalidError(self.error.reason, self.error.line, excerpt_of(line.decode(errors="replace")))
        if len(prolog) > MAX_PROLOG_BYTES:
            raise NotJudgedError(f"No element starts in its first {MAX_PROLOG_BYTES:,} bytes.")

    def _with_plain_prolog(self, start: bytes, root: str, root_at: int) -> bytes:
        lines = count_lines(start[:root_at])
        if root.rpartition(":")[2].lower() == "html":
            # XHTML happens to follow the grammar of RDF/XML.
            raise InvalidError("the root element is html", lines + 1)
        known: dict[str, str] = {}
        values = {name: self._expanded(name, known) for name in self._entities}
        entities = "".join(f'<!ENTITY {name} "{value}">' for name, value in values.items())
        prolog, tag = (f"<!DOCTYPE RDF [{entities}]>" if entities else "").encode(), TAG.match(start, root_at)
        self.opening, self.root = prolog + self._respelled(tag[0] if tag else b""), root
        return prolog + b"\n" * lines + start[root_at:]

    def _expanded(self, name: str, known: dict[str, str]) -> str:
        if name not in known:
            known[name] = ""  # an entity that names itself is expat's to report, if it is used
            size = 0

            def expand(reference: re.Match[str]) -> str:
                nonlocal size
                inner = reference[1]
                text = self._expanded(inner, known) if inner in self._entities else reference[0]
                if (size := size + len(text)) > MAX_ENTITY_CHARS:
                    raise NotJudgedError(_BOMB)
                return text

            value = _REFERENCE.sub(expand, self._entities[name])
            known[name] = re.sub(r"\s", " ", value).replace('"', "&quot;").replace(">", "&gt;")
        return known[name]

    def _handlers(self) -> dict[str, object]:
        return {
            "XmlDeclHandler": self._on_declaration,
            "StartDoctypeDeclHandler": self._on_doctype,
            "EntityDeclHandler": self._on_entity,
            "AttlistDeclHandler": self._on_attribute_list,
            "StartElementHandler": self._on_root,
        }

    def _on_declaration(self, version: str | None, *_: object) -> None:
        if version == "1.1":
            self.beyond_us = "XML 1.1"

    def _on_doctype(self, _: str, system_id: str | None, *__: object) -> None:
        if system_id:
            self.beyond_us = "an external DTD, which is never fetched"

    def _on_entity(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None or is_parameter or "<" in value:
            self.beyond_us = "entities that are external or hold markup"
        else:
            self._entities.setdefault(name, value)

    def _on_attribute_list(self, *_: object) -> None:
        self.beyond_us = "attribute defaults from its DTD"

    def _on_root(self, name: str, _: object) -> None:
        self._root = name, self._expat.CurrentByteIndex
        # A handler that stayed would tie us and the parser's buffer together until the garbage collector came by.
        for handler in self._handlers():
            setattr(self._expat, handler, None)


def encoding_of(start: bytes, charset: str | None) -> str:
    """The document's own word goes before the header's, which is often only the server's default for all files."""
    declared = _DECLARED_ENCODING.match(start)
    served = charset if charset and not re.search("(?i)ascii|binary|utf-?16|utf-?32", charset) else "utf-8"
    return _WIDE.get(start[:2]) or (declared[1].decode() if declared else served)


def in_utf8(chunks: Chunks, charset: str | None) -> Chunks:
    start, chunks = peek(chunks, 200)
    name = encoding_of(start, charset)
    try:
        b"x".decode(name, errors="ignore")
    except (LookupError, ValueError):
        raise NotJudgedError(f"Its encoding, {tidy(name, 50)}, is unknown.") from None
    if codecs.lookup(name).name == "utf-8":
        yield from chunks
        return
    decoder, line = codecs.getincrementaldecoder(name)(), 1
    try:
        for chunk in chunks:
            text = decoder.decode(chunk).encode()
            line += text.count(b"\n")
            yield text
    except UnicodeError as error:
        line += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise InvalidError(f"the bytes are not in the declared encoding, {name}", line) from None
