"""JSON read one value at a time, so that an array of any length fits in memory."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from disthealth_core.content.chunks import Chunks, excerpt_of
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.text import in_bytes

MAX_VALUE_CHARS = 10_000_000
# A catalogue may be one node with every dataset inside it, and its parser has more memory.
MAX_CATALOGUE_VALUE_CHARS = 50_000_000
_BLANK = re.compile(r"[ \t\r\n]*")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{},"]')
# An error this near the end of what has arrived may be half a literal or half an escape.
_UNFINISHED_CHARS = 12


class Item(NamedTuple):
    value: Any
    text: str
    line: int


class JsonStream:
    def __init__(self, chunks: Chunks, limit: int = MAX_VALUE_CHARS) -> None:
        self.limit = limit
        self._chunks, self._decoder = chunks, codecs.getincrementaldecoder("utf-8")()
        self._decode = json.JSONDecoder(parse_constant=self._refuse).raw_decode
        self._text, self._at, self._line = "", 0, 1
        self._ended = False
        # What the input ended in. It is raised when the text before it is used up.
        self._ending: Exception | None = None

    def peek(self) -> str:
        """The next character that is not blank; empty at the end."""
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._move_to(blank.end() if blank else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def expect(self, *characters: str) -> str:
        if (found := self.peek()) not in characters:
            wanted = " or ".join(f"'{one}'" if one else "the end of the file" for one in characters)
            raise self._invalid(f"expecting {wanted}", self._at)
        self._at += len(found)
        return found

    def item(self) -> Item:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _UNFINISHED_CHARS
                if not (unfinished and self._read_more()):
                    raise self._invalid(error.msg.removesuffix(" at").removesuffix(" starting"), error.pos) from None
            except RecursionError:
                raise NotJudgedError("Its JSON is nested deeper than the limit of about 900 levels.") from None
            except ValueError:
                raise NotJudgedError("It holds a number of more than 4,300 digits.") from None
            else:
                if not (isinstance(value, int | float) and end > len(self._text) - 3 and self._read_more()):
                    item = Item(value, self._text[self._at : end], self._line)
                    self._move_to(end)
                    return item

    def items(self) -> Iterator[Item]:
        """The items of the array that starts here."""
        for _ in self._parts("[", "]"):
            yield self.item()

    def members(self) -> Iterator[str]:
        """The keys of the object that starts here. Read each one's value before asking for the next."""
        for _ in self._parts("{", "}"):
            if self.peek() != '"':
                self.expect('"')
            key: str = self.item().value
            self.expect(":")
            yield key

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        self.expect(opening)
        if self.peek() == closing:
            self.expect(closing)
            return
        yield
        while self.expect(",", closing) == ",":
            yield

    def _read_more(self) -> bool:
        """At least double what is unread, so that a long value is not parsed over and over."""
        if self._ended:
            if self._ending:
                raise self._ending
            return False
        parts = [self._text[self._at :]]
        size = unread = len(parts[0])
        if unread > self.limit:
            raise NotJudgedError(f"One JSON-LD node is over the limit of {in_bytes(self.limit)}.")
        try:
            while size <= min(2 * unread, self.limit) and not self._ended:
                chunk = next(self._chunks, None)
                self._ended = chunk is None
                parts.append(self._decoder.decode(chunk or b"", self._ended))
                size += len(parts[-1])
        except UnicodeDecodeError as error:
            parts.append(error.object[: error.start].decode())
            line = self._line + sum(part.count("\n") for part in parts)
            self._ended, self._ending = True, InvalidError("the bytes are not UTF-8", line)
        except Exception as ending:
            self._ended, self._ending = True, ending
        self._text, self._at = "".join(parts), 0
        return True

    def _move_to(self, at: int) -> None:
        self._line += self._text.count("\n", self._at, at)
        self._at = at

    def _invalid(self, reason: str, at: int) -> InvalidError:
        start = self._text.rfind("\n", 0, at) + 1
        excerpt = excerpt_of(self._text[start : at + 1000].partition("\n")[0], at - start)
        line = self._line + self._text.count("\n", self._at, at)
        return InvalidError(f"the JSON is not well-formed: {reason[0].lower()}{reason[1:]}", line, excerpt)

    def _refuse(self, constant: str) -> None:
        raise self._invalid(f"it has {constant} for a number", self._text.find(constant, self._at))


def closed(start: bytes) -> bytes:
    """The start of a JSON document up to its last whole value, with its brackets closed."""
    text, closers, best = start.decode(errors="ignore"), "", ""
    end = 0
    for token in _TOKEN.finditer(text):
        match token[0]:
            case '"':
                break
            case "[" | "{":
                closers = ("]" if token[0] == "[" else "}") + closers
            case "]" | "}":
                closers = closers[1:]
                end, best = token.end(), closers
            case ",":
                end, best = token.start(), closers
    return (text[:end] + best).encode()
