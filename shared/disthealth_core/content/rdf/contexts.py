"""JSON-LD contexts written out in place, since pyoxigraph loads none."""

import json
import re
from typing import Any
from urllib.parse import urljoin

from disthealth_core.content.findings import MissingContextError, NotJudgedError
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.text import tidy

MAX_CONTEXT_DEPTH = 10

_PREFIXES = {
    "dcat": "http://www.w3.org/ns/dcat#",
    "dct": "http://purl.org/dc/terms/",
    "dcterms": "http://purl.org/dc/terms/",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "hydra": "http://www.w3.org/ns/hydra/core#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "schema": "http://schema.org/",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "void": "http://rdfs.org/ns/void#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
SCHEMA_ORG = _PREFIXES | {"@vocab": "http://schema.org/", "id": "@id", "type": "@type"}
PROJECT_OPEN_DATA = (
    _PREFIXES
    | {term: f"dcat:{term}" for term in ("dataset", "distribution", "downloadURL", "accessURL", "mediaType")}
    | {term: f"dct:{term}" for term in ("title", "identifier", "publisher", "modified", "format", "conformsTo")}
    | {"name": "foaf:name", "mbox": "foaf:mbox", "hasEmail": "http://www.w3.org/2006/vcard/ns#hasEmail"}
    | {"accessLevel": "dct:accessRights", "contactPoint": "dcat:contactPoint"}
)
_BUILT_IN = (
    (re.compile(r"https?://(?:www\.)?schema\.org(?:/(?:docs/jsonldcontext\.json(?:ld)?)?)?#?"), SCHEMA_ORG),
    (
        re.compile(r"https?://(?:project-open-data\.cio\.gov|resources\.data\.gov)/.*/(?:catalog|data)\.jsonld"),
        PROJECT_OPEN_DATA,
    ),
)


class Inliner:
    def __init__(self, url: str, fetched: Contexts) -> None:
        self._url, self._fetched = url, fetched
        self._loaded: dict[str, list[Any]] = {}

    @property
    def remote(self) -> list[list[Any]]:
        """The fetched contexts that were written out so far."""
        return list(self._loaded.values())

    def in_node(self, node: Any) -> Any:
        """The same JSON with every context in it written out."""
        if isinstance(node, list):
            return [self.in_node(item) for item in node]
        if not isinstance(node, dict) or "@value" in node:
            return node
        return {key: self.context(value) if key == "@context" else self.in_node(value) for key, value in node.items()}

    def context(self, context: Any, base: str | None = None, depth: int = 0) -> list[Any]:
        base, parts = base or self._url, []
        for part in context if isinstance(context, list) else [context]:
            if isinstance(part, str):
                parts += self._load(part, base, depth)
            elif isinstance(part, dict):
                parts.append(self._definitions(part, base, depth))
            else:
                parts.append(part)
        return parts

    def _definitions(self, context: dict[str, Any], base: str, depth: int) -> dict[str, Any]:
        definitions: dict[str, Any] = {}
        for term, definition in context.items():
            if term == "@import" and isinstance(definition, str):
                for imported in self._load(definition, base, depth):
                    definitions = (imported if isinstance(imported, dict) else {}) | definitions
            elif isinstance(definition, dict) and "@context" in definition:
                definitions[term] = definition | {"@context": self.context(definition["@context"], base, depth)}
            else:
                definitions[term] = definition
        return definitions

    def _load(self, reference: str, base: str, depth: int) -> list[Any]:
        try:
            url = urljoin(base, reference.strip())
        except ValueError:
            url = reference
        for pattern, built_in in _BUILT_IN:
            if pattern.fullmatch(url):
                return [built_in]
        if depth == MAX_CONTEXT_DEPTH:
            raise NotJudgedError(f"Its JSON-LD contexts refer to each other more than {MAX_CONTEXT_DEPTH} deep.")
        if url not in self._loaded:
            parts = self.context(self._fetched_context(url), url, depth + 1)
            # A remote context cannot set the base.
            self._loaded[url] = [_without_base(part) if isinstance(part, dict) else part for part in parts]
        return self._loaded[url]

    def _fetched_context(self, url: str) -> Any:
        fetched = self._fetched.get(url)
        if fetched is None:
            raise MissingContextError(url)
        try:
            if isinstance(fetched, bytes):
                return json.loads(fetched)["@context"]
        except (ValueError, LookupError, TypeError):
            fetched = "It is not a JSON-LD context."
        raise NotJudgedError(f"The JSON-LD context {tidy(url, 200)} cannot be loaded. {fetched}")


def _without_base(context: dict[str, Any]) -> dict[str, Any]:
    return {term: definition for term, definition in context.items() if term != "@base"}
