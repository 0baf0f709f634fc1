"""JSON as it flows by, a value at a time, so that a document of any length fits in memory."""

import json
import re
from collections.abc import Callable, Iterator
from io import IncrementalNewlineDecoder
from typing import Any, NamedTuple

from disthealth_core.content.chunks import excerpt_of
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.text import in_bytes

MAX_VALUE_CHARS = 10_000_000
# Decoded, a text takes up to thirty times its size.
_DECODED_CHARS = 256 * 1024
_KEPT_MEMBERS = 10_000
_BLANK = re.compile(r"[ \t\n]*")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{},"]')
# The comma after an item with the start of the next, which most likely stands between the later items too.
_BETWEEN_ITEMS = re.compile(r',[ \t\n]*+(?:\{[ \t\n]*+"[^"]{0,40}|\[[\[ \t\n]*+|")?')
# An error this near the end of what has arrived may be half a literal or half an escape.
_UNFINISHED_CHARS = 12


class Item(NamedTuple):
    value: Any
    text: str
    line: int


class JsonStream:
    """Raises InvalidError, NotJudgedError, and what `texts` ends in. `tap` hears all the text that has been read."""

    def __init__(
        self, texts: Iterator[str], limit: int = MAX_VALUE_CHARS, tap: Callable[[str], object] | None = None
    ) -> None:
        self.limit, self._texts, self._tap = limit, texts, tap
        self._line_ends = IncrementalNewlineDecoder(None, translate=True)
        self._decode = json.JSONDecoder(parse_constant=self._refuse).raw_decode
        self._text, self._at, self._tapped_to, self.line = "", 0, 0, 1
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
        """The value that starts here, which must be no longer than `limit`."""
        self.peek()
        while (found := self._decoded()) is None:
            pass
        item = Item(found[0], self._text[self._at : found[1]], self.line)
        self._move_to(found[1])
        return item

    def value(self) -> Any:
        """The value that starts here, of any length. A long array comes without its items, though they are checked."""
        opening, is_long = self.peek(), False
        while not is_long:
            is_long = opening in ("[", "{") and len(self._text) - self._at > _DECODED_CHARS
            if found := self._decoded(read_on=not is_long):
                self._move_to(found[1])
                return found[0]
        try:
            if opening == "{":
                return self._abridged_object()
            for _ in self.batches():
                pass
        except RecursionError:
            raise _too_deep() from None
        return []

    def untapped_item(self) -> Item:
        self._feed_tap()
        tap, self._tap = self._tap, None
        item = self.item()
        self._tap, self._tapped_to = tap, self._at
        return item

    def batches(self, on_item: Callable[[], None] = lambda: None) -> Iterator[list[Any]]:
        """The values of the array that starts here, many at a time, which is several times as fast as one by one.

        `on_item` is called when an item starts.
        """
        between, tried = "", None
        for _ in self._parts("[", "]"):
            on_item()
            if between and tried is not self._text and self.peek():
                tried = self._text
                if batch := self._batch(tried.rfind(between, self._at, self._at + 2 * _DECODED_CHARS)):
                    yield batch
                    continue
            yield [self.value()]
            if self.peek() == "," and (found := _BETWEEN_ITEMS.match(self._text, self._at)):
                between = found[0]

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

    def _decoded(self, *, read_on: bool = True) -> tuple[Any, int] | None:
        """The value that starts here, and its end. None when it had not all arrived."""
        try:
            value, end = self._decode(self._text, self._at)
        except json.JSONDecodeError as error:
            unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _UNFINISHED_CHARS
            if unfinished and (not read_on or self._read_more()):
                return None
            at = len(self._text) if error.msg.startswith("Unterminated") else error.pos
            raise self._invalid(error.msg.removesuffix(" at"), at) from None
        except RecursionError:
            raise _too_deep() from None
        except ValueError:
            raise NotJudgedError("It holds a number of more than 4,300 digits.") from None
        may_go_on = isinstance(value, int | float) and end > len(self._text) - 3
        return None if may_go_on and self._read_more() else (value, end)

    def _batch(self, end: int) -> list[Any]:
        """The items up to `end`, which is a guess. They decode as an array only if it lies between two of them."""
        if end <= self._at:
            return []
        try:
            batch, length = self._decode(f"[{self._text[self._at : end]}]")
        except (ValueError, RecursionError, InvalidError):
            return []
        self._move_to(self._at + length - 2)
        return list(batch)

    def _abridged_object(self) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key in self.members():
            value = self.value()
            if len(members) < _KEPT_MEMBERS:
                members[key] = _abridged(value)
        return members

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
        self._feed_tap()
        if self._ended:
            if self._ending:
                raise self._ending
            return False
        parts = [self._text[self._at :]]
        size = unread = len(parts[0])
        if unread > self.limit:
            raise NotJudgedError(f"One JSON value is over the limit of {in_bytes(self.limit)}.")
        try:
            while size <= min(2 * unread, self.limit) and not self._ended:
                text = next(self._texts, None)
                self._ended = text is None
                parts.append(self._line_ends.decode(text or "", self._ended))
                size += len(parts[-1])
        except UnicodeDecodeError as error:
            parts.append(self._line_ends.decode(error.object[: error.start].decode(), True))
            line = self.line + sum(part.count("\n") for part in parts)
            self._ended, self._ending = True, InvalidError("the bytes are not UTF-8", line)
        except Exception as ending:
            self._ended, self._ending = True, ending
        self._text, self._at, self._tapped_to = "".join(parts), 0, 0
        return True

    def _feed_tap(self) -> None:
        if self._tap:
            self._tap(self._text[self._tapped_to : self._at])
        self._tapped_to = self._at

    def _move_to(self, at: int) -> None:
        self.line += self._text.count("\n", self._at, at)
        self._at = at

    def _invalid(self, reason: str, at: int) -> InvalidError:
        line = self.line + self._text.count("\n", self._at, at)
        if at == len(self._text):
            return InvalidError("the file ends in the middle of a value, so it is cut short", line)
        start = self._text.rfind("\n", 0, at) + 1
        excerpt = excerpt_of(self._text[start : at + 1000].partition("\n")[0], at - start)
        return InvalidError(f"not well-formed ({reason[0].lower()}{reason[1:]})", line, excerpt)

    def _refuse(self, constant: str) -> None:
        raise self._invalid(f"it has {constant} for a number", self._text.find(constant, self._at))


def _abridged(value: Any) -> Any:
    """A member of a long object. It keeps its own members, since those of a feature's properties are columns."""
    if isinstance(value, dict):
        return {key: type(inner)() if isinstance(inner, dict | list) else inner for key, inner in value.items()}
    return [] if isinstance(value, list) else value


def _too_deep() -> NotJudgedError:
    return NotJudgedError("Its JSON is nested deeper than we can read, which is at least 900 levels.")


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
