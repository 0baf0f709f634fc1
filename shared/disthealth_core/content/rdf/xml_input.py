"""XML checked by expat, and rewritten into the part of XML that pyoxigraph reads. Lines keep their numbers.

pyoxigraph alone accepts a file that stops between elements, names no line, expands entities without
limit, and refuses other encodings and several valid spellings.
"""

import re
from html import escape
from urllib.parse import urljoin

from disthealth_core.content.chunks import Chunks, count_lines, excerpt_of
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.xml_stream import XmlError, XmlParser, in_utf8

MAX_ENTITY_CHARS = 64 * 1024
MAX_PROLOG_BYTES = 4 * 2**20

TAG = re.compile(rb"""<(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+>""")
_REFERENCE = re.compile(r"&([^#&;\s]+);")
_BOMB = f"Its entities expand past the limit of {MAX_ENTITY_CHARS:,} characters each."
_NO_LANGUAGE = re.compile(rb"(xml:lang\s*=\s*)(?:\"\"|'')")
_EMPTY_LITERAL = re.compile(rb"(<[^<>]*?parseType\s*=\s*[\"'])Literal([\"'][^<>]*(?:/>|>(?=</)))")
_RELATIVE_BASE = re.compile(rb"(xml:base\s*=\s*([\"']))(?![A-Za-z][\w+.-]*:|&)((?:(?!\2)[^<>])*)")
_ATTRIBUTE = re.compile(rb"\s([^\s=]+)\s*=\s*(?:\"[^\"]*\"|'[^']*')")
_BESIDE_PARSE_TYPE = re.compile(rb"(?i:xml).*|(?:.*:)?(?:parseType|ID|annotation|annotationNodeID|version|dir)")
_CDATA_END = b"]]>"
_CLOSERS = {b"<!--": b"-->", b"<?": b"?>", b"<![CDATA[": _CDATA_END}
_OPENER = re.compile(b"|".join(map(re.escape, _CLOSERS)))
_DELIMITER_BYTES = b"<![CDATA-]?"


class XmlInput:
    def __init__(self, base: str, charset: str | None = None) -> None:
        self._base, self._charset = escape(base), charset
        # The rewritten document up to the end of its root's start tag, and that root's name.
        self.opening, self.root = b"", ""
        # What expat found. It is raised after the parser has had the chunk, which may hold an earlier error.
        self.error: XmlError | None = None
        # Set when the document uses a part of XML that makes pyoxigraph's complaints unreliable.
        self.beyond_us: str | None = None
        # An empty parseType="Literal" has attributes that the grammar forbids there.
        self.has_overloaded_literal = False
        self._entities: dict[str, str] = {}
        self._root: tuple[str, int] | None = None
        self._parser = XmlParser(self._on_root)
        self._parser.expat.StartDoctypeDeclHandler = self._on_doctype
        self._parser.expat.EntityDeclHandler = self._on_entity
        self._parser.expat.AttlistDeclHandler = self._on_attribute_list

    def close(self) -> None:
        self._parser.close()

    def prepared(self, chunks: Chunks) -> Chunks:
        held, in_prolog, joiner = b"", True, _TextJoiner()
        for chunk in in_utf8(chunks, self._charset):
            self._check(chunk, final=False)
            held += chunk
            if in_prolog:
                if self._root is None:
                    self._require_sound(held)
                    continue
                held, in_prolog = self._with_plain_prolog(held, *self._root), False
            # A respelling never spans a ">", so that is where chunks are cut.
            end = len(held) if self.error else _safe_end(held)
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
            self._parser.feed(chunk, final=final)
        except XmlError as error:
            self.error = error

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
        self._root = name, self._parser.expat.CurrentByteIndex
        if self._parser.is_version_1_1:
            self.beyond_us = "XML 1.1"


class _TextJoiner:
    """Takes out comments, instructions and CDATA marks, since pyoxigraph refuses a literal that one interrupts.

    Give it a document in pieces that end where `_safe_end` says.
    """

    def __init__(self) -> None:
        self._closer = b""

    def joined(self, text: bytes) -> bytes:
        # Looking for the rare byte first is many times faster, since "<" is everywhere.
        if not (self._closer or (b"!" in text and b"<!" in text) or (b"?" in text and b"<?" in text)):
            return text
        parts, at = list[bytes](), 0
        while True:
            if not self._closer:
                if (opener := _OPENER.search(text, at)) is None:
                    return b"".join([*parts, text[at:]])
                parts.append(text[at : opener.start()])
                at, self._closer = opener.end(), _CLOSERS[opener[0]]
            if (end := text.find(self._closer, at)) < 0:
                return b"".join([*parts, self._in_place_of(text[at:])])
            parts.append(self._in_place_of(text[at:end]))
            at, self._closer = end + len(self._closer), b""

    def _in_place_of(self, inside: bytes) -> bytes:
        if self._closer == _CDATA_END:
            return inside.replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
        return b"\n" * count_lines(inside)


def _safe_end(text: bytes) -> int:
    """After the last ">"; or else before what may be half a delimiter."""
    return text.rfind(b">") + 1 or max(len(text.rstrip(_DELIMITER_BYTES)), len(text) - 64)
