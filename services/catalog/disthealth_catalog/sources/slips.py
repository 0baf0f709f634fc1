"""Slips in a catalogue's text that its parser would refuse whole, or would misread without a word."""

import re

from disthealth_catalog.vocabulary import EMPTY_IRI
from disthealth_core.content.chunks import Chunks, count_lines, excerpt_of
from disthealth_core.content.findings import InvalidError

# Text that was shortened in the middle of an emoji holds half a surrogate pair. The other alternatives are skipped.
_ESCAPE = re.compile(rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")
_EMPTY_IRI = re.compile(rb"""(URL\s+(?:\w+:resource=(?:"(?=")|'(?='))|<(?=>)))""")
_UNCLOSED_IRI = re.compile(rb"""(?:^|[\s;,\[(])<([^<>"\s]++)[^<>"\r\n]*+(?:<|\r?$)""", re.M)
# The parser complains about an unclosed IRI some lines later, at what follows the next ">".
_LINES_UNTIL_NOTICED = 5


def without_slips(chunks: Chunks) -> Chunks:
    """Half a surrogate pair becomes U+FFFD, and an empty IRI is marked as such. Lines keep their numbers."""
    for chunk in _cut_between_terms(chunks):
        mended = chunk
        if b"\\" in mended and (b"\\ud" in mended or b"\\uD" in mended):
            mended = _ESCAPE.sub(lambda escape: rb"\uFFFD" if escape[1] else escape[0], mended)
        yield _EMPTY_IRI.sub(rb"\1" + EMPTY_IRI.encode(), mended)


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
        end = held.rfind(b"\n") + 1 or max(held.rfind(b"<"), held.rfind(b","))
        if end <= 0:
            end = len(held)
        yield held[:end]
        held = held[end:]
    yield held
