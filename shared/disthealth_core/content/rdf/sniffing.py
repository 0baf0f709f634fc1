"""Telling the RDF syntaxes apart, and RDF from other text, by the first bytes."""

import re
from collections.abc import Callable

from disthealth_core import formats
from disthealth_core.content.signatures import text_start
from disthealth_core.content.xml_stream import root_of

_COMMENTS = rb"(?:#[^\n\r]*+\s*+)*+"
_NODE = rb"(?:<[A-Za-z][^<>\s:]*+:[^<>\s]*+>|_:[^\s<,;]++)"
_TERM = rb'(?:%b|"(?:[^"\\\n]|\\.)*+"(?:@[\w-]++|\^\^<[^<>\s]*+>)?)' % _NODE
_STATEMENT = rb"%b%b[ \t]*+%b[ \t]*+%b[ \t]*+" % (_COMMENTS, _NODE, _NODE, _TERM)
_TRIPLE = re.compile(_STATEMENT + rb"\.").match
_QUAD = re.compile(_STATEMENT + _NODE + rb"[ \t]*+\.").match
_QUAD_LINE = re.compile(rb"(?m)^%b[ \t]*+<[^<>\s]*+>[ \t]*+%b[ \t]*+%b[ \t]*+\.\s*$" % (_NODE, _TERM, _NODE)).search
# A directive, a relative IRI at the start of a line, or a statement that goes on in the next line.
_TURTLE_ONLY = re.compile(rb"(?im)^[ \t]*+(?:@|prefix\s|base\s|<[^:<>\s]*+>\s)|^[^#\r\n].*[;,{][ \t]*+\r?\n").search
_TURTLE = re.compile(_COMMENTS + rb"(?:@prefix\s|@base\s|(?i:prefix\s+[\w.-]*+:\s*<|base\s+<)|%b\s+\S)" % _NODE).match
_DIRECTIVE = re.compile(_COMMENTS + rb"@(?:prefix\s+[\w.-]*+:|base)\s*<").match
_GRAPH = re.compile(rb"(?im)^[ \t]*+(?:graph\s+\S++\s*|(?:<[^<>\s]*+>|[\w-]*+:[\w.-]*+)\s*)?\{(?!\|)").search
_XML = re.compile(rb"<(?:[?!]|[\w.:-]++\s++[\w.:-]++\s*=|\w++:RDF[\s>])").match
_JSON = re.compile(rb'\{\s*["}]|\[\s*\{').match
# With the mistakes of JSON that is written by hand. A TriG graph opens with a brace too, but no key follows that.
_MEANT_AS_JSON = re.compile(
    rb"""\{\s*(?:["'}\xe2]|/[/*]|[@\w]+:\s|$)|\[\s*(?:[{"\[](?!\s*\])|\{|\]\s*$)|/[/*]|```json"""
).match
_ABOUT_IN_FIRST_TAG = re.compile(rb"(?:<[?!][^>]*+>\s*+)*+<[^<>]*?\srdf:about\s*=").match
_JSON_LD_KEY = re.compile(rb'"@(?:context|graph|id)"\s*:').search
# Other ways to write OWL and RDF, which share these extensions and the declared format "RDF".
_UNREAD = re.compile(_COMMENTS + rb"(?:Prefix|Ontology)\s*[(:]|\$HDT|(?:<\?xml[^>]*+>\s*+)?<(?i:trix)\b").match


def syntax_shown_by(start: bytes, named: str | None) -> str:
    """The syntax to read a file as, when only its name, a plain "RDF" or nothing at all says what it is."""
    text = text_start(start)
    if _XML(text):
        return formats.RDF_XML
    if _MEANT_AS_JSON(text):
        return formats.JSON_LD
    if named in (formats.N3, formats.TRIG) and not _QUAD(text):
        return named
    if _QUAD_LINE(text[:4096]):
        return formats.N_QUADS
    # Their own parser is twice as fast as Turtle's, but Turtle is often called N-Triples.
    if named in (formats.N_TRIPLES, formats.N_QUADS) and not _TURTLE_ONLY(text):
        return named
    if named in (formats.RDF_XML, formats.JSON_LD) and not _TURTLE(text):
        return named
    return formats.TRIG if _GRAPH(text) else formats.TURTLE


def is_plainly_rdf(start: bytes) -> bool:
    text = text_start(start)
    return bool(_DIRECTIVE(text) or _TRIPLE(text) or _QUAD(text))


def is_unread_syntax(start: bytes) -> bool:
    return _UNREAD(text_start(start)) is not None


def _of_text(test: Callable[[bytes], object]) -> Callable[[bytes], object]:
    return lambda start: test(text_start(start))


# What suggests each syntax when nothing says that a file is RDF. The particular goes before the general.
HINTS = {
    formats.RDF_XML: _of_text(lambda text: root_of(text) == "RDF" or _ABOUT_IN_FIRST_TAG(text)),
    formats.JSON_LD: _of_text(lambda text: _JSON(text) and _JSON_LD_KEY(text)),
    formats.N_QUADS: _of_text(_QUAD),
    formats.TRIG: _of_text(lambda text: _TURTLE(text) and _GRAPH(text)),
    formats.TURTLE: _of_text(_TURTLE),
    formats.N_TRIPLES: _of_text(_TRIPLE),
}
