"""Strangers' text, made safe to keep and to show."""

import re

MESSAGE_CHARS = 1000

# Greedy up to the last "@" of the authority: people leave "@" unescaped in passwords. They leave "?" and "#"
# unescaped too, so those end the authority only after a host and a port.
_LOGIN = re.compile(r"(?<=://)[^/?#\s<>\"]*@|(?<=://)[^/?#:\s<>\"]+:(?!\d*[/?#])[^/\s<>\"]*@")
# Control characters drive terminals, bidirectional overrides reorder lines, and surrogates cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def tidy(text: str, limit: int = MESSAGE_CHARS) -> str:
    """One printable line of at most `limit` characters, without any URL's login."""
    if "@" in text:
        text = _LOGIN.sub("", text)
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    if not text.isprintable():
        text = _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)
    return text.strip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def in_bytes(size: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:.4g} {unit}"
    return counted(size, "byte")
