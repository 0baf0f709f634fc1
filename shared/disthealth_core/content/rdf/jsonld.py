"""JSON-LD of any length: the items of its outermost arrays are parsed a batch at a time.

pyoxigraph holds a whole document, at ten times its size, and its streaming profile refuses common key
orders. Items that come before the context, or before the id of their subject, wait in a temporary file.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import pyoxigraph
from pyoxigraph import Literal, NamedNode, Quad, RdfFormat

from disthealth_core.content.chunks import Chunks, excerpt_of
from disthealth_core.content.findings import CutError, InvalidError, NotJudgedError
from disthealth_core.content.json_stream import MAX_VALUE_CHARS, Item, JsonStream
from disthealth_core.content.rdf.contexts import Inliner
from disthealth_core.content.rdf.reading import ANY_BASE, ParseOptions
from disthealth_core.text import in_bytes, tidy

_BATCH_CHARS = 200_000
# A catalogue may be one node with every dataset inside it, and its parser has more memory.
_MAX_CATALOGUE_NODE_CHARS = 50_000_000
_ABSOLUTE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
# Each item's JSON text, and the line on which it starts.
Batch = list[tuple[str, int]]


def parse(chunks: Chunks, reading: ParseOptions) -> None:
    with SpooledTemporaryFile(4 * 2**20) as waiting:
        limit = _MAX_CATALOGUE_NODE_CHARS if reading.lenient else MAX_VALUE_CHARS
        _Document(JsonStream(codecs.iterdecode(chunks, "utf-8"), limit), reading, waiting).parse()


class _Document:
    def __init__(self, stream: JsonStream, reading: ParseOptions, waiting: IO[bytes]) -> None:
        self._stream, self._reading, self._waiting = stream, reading, waiting
        self._inliner = Inliner(reading.url, reading.contexts)
        self._context = json.dumps(reading.default_context or {})
        self._has_context = False
        self._aliases: dict[str, str] = {}

    def parse(self) -> None:
        if self._reading.link_context:
            self._set_context(Item([], "", 1))
        match self._stream.peek():
            case "[":
                for batch in self._batches():
                    self._parse_items('"@graph"', batch)
            case "{":
                self._parse_object()
            case _:
                line = self._stream.item().line
                raise InvalidError("a JSON-LD document is an object or an array", line)
        self._stream.expect("")

    def _parse_object(self) -> None:
        own: dict[str, tuple[str, int]] = {}
        size = 0
        for key in self._stream.members():
            keyword = self._aliases.get(key, key)
            if key == "@context":
                self._set_context(self._stream.item())
                self._has_context = True
                continue
            if self._stream.peek() == "[" and (keyword == "@graph" or not keyword.startswith("@")):
                value = self._read_array(key, is_graph=keyword == "@graph")
            else:
                value = self._inlined(self._stream.item())
            if value:
                own[key] = value
                if (size := size + len(value[0])) > self._stream.limit:
                    raise NotJudgedError(f"One JSON-LD node is over the limit of {in_bytes(self._stream.limit)}.")
        identity = next((text for key, (text, _) in own.items() if self._aliases.get(key, key) == "@id"), None)
        members = [(f"{json.dumps(key)}:{text}", line) for key, (text, line) in own.items()]
        if identity is None and self._waiting.tell():
            identity = '"_:outermost"'
            members.append((f'"@id":{identity}', 1))
        self._parse_parts("", members, "")
        self._waiting.seek(0)
        for key, batch in map(json.loads, self._waiting):
            self._parse_items(f'"@id":{identity},{json.dumps(key)}', batch)

    def _read_array(self, key: str, *, is_graph: bool) -> tuple[str, int] | None:
        """A short array stays with its node. None when it was parsed or set to wait."""
        batches = self._batches()
        if is_graph and self._has_context:
            for batch in batches:
                self._parse_items('"@graph"', batch)
            return None
        first, second = next(batches, []), next(batches, None)
        if second is None and not is_graph:
            return f"[{','.join(text for text, _ in first)}]", first[0][1] if first else 1
        for group in ([first], [second or []], batches):
            for batch in group:
                self._waiting.write(json.dumps([key, batch]).encode() + b"\n")
        return None

    def _batches(self) -> Iterator[Batch]:
        batch: Batch = []
        size = 0
        try:
            for item in self._stream.items():
                batch.append(self._inlined(item))
                if (size := size + len(batch[-1][0])) > _BATCH_CHARS:
                    yield batch
                    batch, size = [], 0
        except CutError:
            yield batch
            raise
        if batch:
            yield batch

    def _inlined(self, item: Item) -> tuple[str, int]:
        return json.dumps(self._inliner.in_node(item.value)) if "@context" in item.text else item.text, item.line

    def _set_context(self, item: Item) -> None:
        linked = self._inliner.context(self._reading.link_context) if self._reading.link_context else []
        parts = linked + self._inliner.context(item.value)
        self._context = json.dumps(parts)
        for part in parts:
            if isinstance(part, dict):
                self._aliases |= {term: keyword for term, value in part.items() if (keyword := _keyword(value))}
        try:
            self._parse_node("")
        except InvalidError as error:
            if self._inliner.remote:
                raise NotJudgedError(f"Its JSON-LD context cannot be used: {error.reason}.") from None
            raise InvalidError(error.reason, item.line) from None

    def _parse_items(self, lead: str, batch: Batch) -> None:
        self._parse_parts(f"{lead}:[", batch, "]")

    def _parse_parts(self, before: str, parts: Batch, after: str) -> None:
        try:
            self._parse_node(before + ",".join(text for text, _ in parts) + after)
        except InvalidError as error:
            self._require_usable_remote_contexts()
            # pyoxigraph names no place, so look for the part that fails by itself.
            for text, line in parts:
                try:
                    self._parse_node(before + text + after)
                except InvalidError as own:
                    raise InvalidError(own.reason, line, excerpt_of(" ".join(text[:2000].split()))) from None
            raise InvalidError(error.reason, parts[0][1] if parts else None) from None

    def _require_usable_remote_contexts(self) -> None:
        for context in self._inliner.remote:
            try:
                list(pyoxigraph.parse(json.dumps({"@context": context}), RdfFormat.JSON_LD, base_iri=ANY_BASE))
            except SyntaxError as error:
                raise NotJudgedError(f"Its JSON-LD context cannot be used: {error.msg}.") from None

    def _parse_node(self, members: str) -> None:
        reading, text = self._reading, f'{{"@context":{self._context}{"," if members else ""}{members}}}'.encode()

        def quads(text: bytes, *, lenient: bool = True) -> Iterator[Quad]:
            return pyoxigraph.parse(text, RdfFormat.JSON_LD, base_iri=reading.base, lenient=lenient)

        try:
            if reading.lenient:
                try:
                    found = list(quads(text))
                except SyntaxError:
                    mended = json.dumps(_without_odd_keywords(json.loads(text), self._aliases), ensure_ascii=False)
                    # A description that was shortened in the middle of an emoji holds half a surrogate pair.
                    found = list(quads(mended.encode(errors="replace")))
                reading.take(iter(found))
            # The strict parser drops a statement with a bad IRI or language tag, and says nothing.
            elif reading.take(quads(text, lenient=False)) < sum(1 for _ in quads(text)):
                _require_valid_terms(quads(text))
        except SyntaxError as error:
            raise InvalidError(re.sub(r"^Parser error [^:]*: ", "", error.msg)) from None


def _keyword(definition: Any) -> str | None:
    target = definition.get("@id") if isinstance(definition, dict) else definition
    return target if isinstance(target, str) and target.startswith("@") else None


def _without_odd_keywords(node: Any, aliases: dict[str, str]) -> Any:
    """Mend what hand-written JSON-LD gets wrong, such as a number for an id: one odd value sinks no catalogue."""
    if isinstance(node, list):
        return [_without_odd_keywords(item, aliases) for item in node]
    if not isinstance(node, dict):
        return node
    if "@value" in node:
        return _without_odd_keywords(node["@value"], aliases)
    mended = {}
    for key, value in node.items():
        match aliases.get(key, key):
            case "@context":
                mended[key] = value
            case "@type":
                mended[key] = [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]
            case "@id" if not isinstance(value, str) or (key != "@id" and "@id" in node):
                pass
            case "@language":
                pass
            case _:
                mended[key] = _without_odd_keywords(value, aliases)
    return mended


def _require_valid_terms(quads: Iterable[Quad]) -> None:
    for quad in quads:
        # A key that the context does not map is no statement, whatever its value.
        if not _ABSOLUTE.match(quad.predicate.value):
            continue
        for term in (quad.subject, quad.predicate, quad.object, quad.graph_name):
            try:
                if isinstance(term, NamedNode) and _ABSOLUTE.match(spelling := term.value):
                    NamedNode(spelling)
                elif isinstance(term, Literal) and (spelling := term.language or ""):
                    Literal("", language=spelling)
            except ValueError as error:
                what = "IRI" if isinstance(term, NamedNode) else "language tag"
                shown = tidy(spelling.removeprefix(ANY_BASE), 200)
                raise InvalidError(f"'{shown}' is not a valid {what} ({error})") from None
