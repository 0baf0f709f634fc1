"""XML without comments, instructions and CDATA sections: pyoxigraph refuses a literal that one of them interrupts."""

import re

from disthealth_core.content.chunks import count_lines

_CDATA_END = b"]]>"
_CLOSERS = {b"<!--": b"-->", b"<?": b"?>", b"<![CDATA[": _CDATA_END}
_OPENER = re.compile(b"|".join(map(re.escape, _CLOSERS)))
_DELIMITER_BYTES = b"<![CDATA-]?"


class TextJoiner:
    """Give it a document in pieces that end where `safe_end` says. Lines keep their numbers."""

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


def safe_end(text: bytes) -> int:
    """After the last ">"; or else before what may be half a delimiter."""
    return text.rfind(b">") + 1 or max(len(text.rstrip(_DELIMITER_BYTES)), len(text) - 64)
