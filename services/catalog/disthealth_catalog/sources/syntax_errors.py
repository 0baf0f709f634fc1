"""Syntax errors in a catalogue's text that its parser would refuse whole, or would misread without a word."""

import re
from itertools import chain

from disthealth_catalog.vocabulary import EMPTY_IRI
from disthealth_core.content.chunks import Chunks, count_lines, excerpt_of
from disthealth_core.content.findings import InvalidError

# Text that was shortened in the middle of an emoji holds half a surrogate pair. The other alternatives are skipped.
_ESCAPE = re.compile(rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|((?:u|U0000)[dD][89a-fA-F]\w\w))")
# A URL's property with an empty IRI: in Turtle or N-Triples, in RDF/XML, and in JSON-LD.
_EMPTY_IRI = re.compile(
    rb"(URL(?:>?\s+<(?= *>)"
    rb"""|\s+\w+:resource=(?:"(?= *")|'(?= *'))"""
    rb'|"\s*:\s*(?:\[\s*)?(?:\{\s*"@id"\s*:\s*)?"(?= *"))) *'
)
# XML forbids control characters and surrogates, also as references. Text pasted from a word processor has them.
_CONTROLS = bytes(set(range(1, 32)) - set(b"\t\n\r"))
_CONTROLS_AS_BLANKS = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))
_REFERENCE = re.compile(rb"&#(?:x([0-9a-fA-F]{1,6})|([0-9]{1,7}));")
_NOT_BLANK = re.compile(rb"\S")
_UNCLOSED_IRI = re.compile(rb"""(?:^|[\s;,\[(])<([^<>"\s]++)[^<>"\r\n]*+(?:<|\r?$|(?<=[\s,;])")""", re.M)
# The parser complains about an unclosed IRI some lines later, at what follows the next ">".
_LINES_UNTIL_NOTICED = 5


def mended(chunks: Chunks) -> Chunks:
    """Half a surrogate pair becomes U+FFFD, and an empty IRI is marked as such. Lines keep their numbers."""
    for chunk in _cut_between_terms(chunks):
        whole = _ESCAPE.sub(lambda escape: rb"\uFFFD" if escape[1] else escape[0], chunk)
        yield _EMPTY_IRI.sub(rb"\1" + EMPTY_IRI.encode(), whole)


def mended_xml(xml: Chunks) -> tuple[int, Chunks]:
    """Templates often leave blank lines before the XML declaration. This counts them, for the line of an error."""
    chunks = _without_forbidden_characters(xml)
    first = next(chunks, b"")
    return count_lines(first[: len(first) - len(first.lstrip())]), chain([first.lstrip() or b" "], chunks)


def _without_forbidden_characters(xml: Chunks) -> Chunks:
    """Control characters become blanks, and surrogates U+FFFD. UTF-16, which shows by its NUL bytes, is left alone."""

    def allowed(reference: re.Match[bytes]) -> bytes:
        code = int(reference[1], 16) if reference[1] else int(reference[2])
        if code == 0 or (code < 32 and code in _CONTROLS):
            return b" "
        return b"&#xFFFD;" if 0xD800 <= code <= 0xDFFF or code in (0xFFFE, 0xFFFF) else reference[0]

    is_wide = False
    for chunk in _cut_between_terms(xml):
        is_wide = is_wide or b"\0" in chunk
        yield chunk if is_wide else _REFERENCE.sub(allowed, chunk.translate(_CONTROLS_AS_BLANKS))


def unclosed_iri(chunks: Chunks, *, swallowing: str = "", near_line: int = 0) -> InvalidError | None:
    """Find the IRI without a ">" that became the value `swallowing`, or that explains an error on `near_line`."""
    line = 1
    try:
        for chunk in _cut_between_terms(chunks):
            counted_to = 0
            for found in _UNCLOSED_IRI.finditer(chunk):
                line += count_lines(chunk[counted_to : found.start(1)])
                counted_to = found.start(1)
                before = chunk[chunk.rfind(b"\n", 0, counted_to) + 1 : counted_to]
                is_quoted = before.count(b'"') % 2 == 1 or before.lstrip().startswith(b"#")
                is_near = near_line - _LINES_UNTIL_NOTICED <= line <= near_line and not is_quoted
                if is_near or found[1].lstrip(b"./").decode(errors="replace") in swallowing:
                    text = (before + chunk[counted_to : counted_to + 500].partition(b"\n")[0]).decode(errors="replace")
                    return InvalidError('an IRI lacks its closing ">"', line, excerpt_of(text, len(before)))
            line += count_lines(chunk[counted_to:])
            if near_line and line > near_line:
                break
    except InvalidError:
        pass  # the archive is damaged further on, and the caller has a nearer error to report
    return None


def _cut_between_terms(chunks: Chunks) -> Chunks:
    """Chunks that end with a line, or in a file without lines, before a tag or a comma."""
    held = b""
    for chunk in chunks:
        held += chunk
        end = held.rfind(b"\n") + 1
        # Blank lines before an XML declaration stay in one chunk with it.
        if not _NOT_BLANK.search(held, 0, end):
            end = max(held.rfind(b"<"), held.rfind(b","))
        if end <= 0:
            end = len(held)
        yield held[:end]
        held = held[end:]
    yield held
