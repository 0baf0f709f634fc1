"""JSON, JSON Lines and GeoJSON, streamed in constant memory."""

import json
import re
from collections.abc import Callable, Iterable

import ijson

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import count_lines, excerpt_of
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.reader import FileReading, Reader, text_of
from disthealth_core.content.signatures import START_BYTES, text_start

_OPENS_JSON = re.compile(rb'\{\s*+(?:"|\})|\[\s*+(?:[\[\]{"\d-]|true|false|null)').match
_GEOJSON_TYPE = re.compile(rb'"type"\s*:\s*"Feature(?:Collection)?"').search
# Each type of GeoJSON object, with the member that it cannot do without.
_GEOJSON = {
    "FeatureCollection": "features",
    "Feature": "geometry",
    "GeometryCollection": "geometries",
    **dict.fromkeys(("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"), "coordinates"),
}
_NEEDED = frozenset(_GEOJSON.values())
_OPENING, _CLOSING = frozenset({"start_map", "start_array"}), frozenset({"end_map", "end_array"})
# yajl quotes the text around an error, with the place itself in this column.
_ERROR_COLUMN = 40


def read(document: Document, reading: FileReading) -> None:
    outline, lines = _Outline(is_geojson=document.syntax == formats.GEOJSON), _Lines()
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    chunk = b""
    try:
        for text in filter(None, text_of(document, reading)):
            parser.send(chunk := text.encode())
            outline.take(events)
            events.clear()
            lines.take(chunk)
        chunk = b""
        parser.close()
        outline.take(events)
    except ijson.JSONError as error:
        raise _in_our_words(error, chunk, lines) from None
    except UnicodeDecodeError:
        raise NotJudgedError("It has a \\u escape for half of a character, which the parser does not take.") from None
    except (ValueError, ArithmeticError):
        raise NotJudgedError("It has a number with more digits than the parser takes.") from None
    finally:
        if outline.has_data:
            reading.found(outline.records)
        if outline.values > 1 and document.syntax != formats.JSON_LINES:
            message = "It has one value a line, which most readers of JSON refuse. Declare it as JSON Lines."
            reading.warn("json-lines", message, document)
    if outline.depth or not outline.values:
        raise _cut_short(lines)
    if outline.values > 1 and outline.values != lines.filled:
        raise InvalidError("the file has several JSON values after one another, and not one a line")
    if lines.filled > outline.values and document.syntax == formats.JSON_LINES:
        reading.warn("other-format", "It is one JSON value over several lines. Declare it as JSON.", document)
    if not outline.has_data:
        raise EmptyError("no features" if outline.type == "FeatureCollection" else "no items")


class _Outline:
    """What stands at the top of a document: its values, an array's items, and a collection's features."""

    def __init__(self, *, is_geojson: bool) -> None:
        self._is_geojson = is_geojson
        self.depth = self.values = 0
        self.type: object = None
        self._is_array = self._has_value = self._in_features = False
        self._items = self._features = 0
        self._key: object = None
        self._members: set[object] = set()

    @property
    def records(self) -> int | None:
        if self.values > 1:
            return self.values
        if self.type == "FeatureCollection":
            return self._features
        return self._items if self._is_array else 1 if self.type == "Feature" else None

    @property
    def has_data(self) -> bool:
        if self.values == 1 and self.type == "FeatureCollection" and "features" in self._members:
            return self._features > 0
        return self._has_value or self._items > 0

    def take(self, events: Iterable[tuple[str, object]]) -> None:
        # This loop sees every token, so it leaves those far from the top at once.
        depth, near_top = self.depth, 2 if self._in_features else 1
        for event, value in events:
            if event in _CLOSING:
                depth -= 1
                if depth == 0 and self._is_geojson:
                    self._require_geojson()
                continue
            if depth <= near_top:
                self._take_near_top(depth, event, value)
                near_top = 2 if self._in_features else 1
            if event in _OPENING:
                depth += 1
        self.depth = depth

    def _take_near_top(self, depth: int, event: str, value: object) -> None:
        if depth == 0:
            self.values += 1
            self.type, self._members, self._is_array = None, set(), event == "start_array"
            self._in_features = False
            self._has_value |= event in ("string", "number", "boolean")
            if self._is_geojson and event != "start_map":
                raise InvalidError("this is JSON but not GeoJSON, which is an object with a type")
        elif depth == 2:
            self._features += 1
            if self._is_geojson and event != "start_map":
                raise InvalidError(f"this is not GeoJSON: its feature number {self._features:,} is not an object")
        elif self._is_array:
            self._items += 1
        elif event == "map_key":
            self._key, self._has_value = value, True
        else:
            self._in_features = self._key == "features" and event == "start_array"
            if self._key == "type":
                self.type = value
            elif self._key in _NEEDED and (self._key != "features" or self._in_features):
                self._members.add(self._key)

    def _require_geojson(self) -> None:
        if (needed := _GEOJSON.get(str(self.type))) is None:
            has = "has no type" if self.type is None else f"has the type {excerpt_of(str(self.type))}"
            raise InvalidError(f"this is JSON but not GeoJSON: it {has}, where FeatureCollection or the like is needed")
        if needed not in self._members:
            raise InvalidError(f'this is not GeoJSON: its {self.type} has no "{needed}"')


class _Lines:
    def __init__(self) -> None:
        self.ended = self.filled = 0
        self._is_open = self._ends_in_cr = False

    def take(self, chunk: bytes) -> None:
        parts = list(map(bool, map(bytes.strip, chunk.replace(b"\r", b"\n").split(b"\n"))))
        self.ended += count_lines(chunk) - (self._ends_in_cr and chunk.startswith(b"\n"))
        self._ends_in_cr = chunk.endswith(b"\r")
        self.filled += sum(parts) - (self._is_open and parts[0])
        self._is_open = parts[-1] or (self._is_open and len(parts) == 1)


def _in_our_words(error: Exception, chunk: bytes, before: _Lines) -> InvalidError:
    if not chunk:
        return _cut_short(before)
    said = error.args[0] if isinstance(error.args[0], bytes) else str(error.args[0]).encode()
    first, _, rest = said.partition(b"\n")
    reason, quoted = first.decode(errors="replace").rpartition("error: ")[2], rest.partition(b"\n")[0]
    # The parser gives no line, but the text that it quotes can be found again.
    found = chunk.replace(b"\n", b" ").replace(b"\r", b" ").find(quoted.lstrip(b" "))
    if found < 0:
        return InvalidError(f"the JSON is not well-formed: {reason}")
    at = max(found + _ERROR_COLUMN - (len(quoted) - len(quoted.lstrip(b" "))) - 1, 0)
    line_start = chunk.rfind(b"\n", 0, at) + 1
    line = chunk[line_start:].partition(b"\n")[0].decode(errors="replace")
    return InvalidError(reason, before.ended + count_lines(chunk[:at]) + 1, excerpt_of(line, at - line_start))


def _cut_short(lines: _Lines) -> InvalidError:
    return InvalidError("the file ends in the middle of a value, so it is cut short", lines.ended + 1)


def is_json_so_far(start: bytes) -> bool:
    """True for the start of an object or an array that has no error, other than being cut."""
    text = text_start(start)
    if not _OPENS_JSON(text):
        return False
    decoded = text.decode(errors="replace")
    try:
        end = json.JSONDecoder(strict=False).raw_decode(decoded)[1]
    except json.JSONDecodeError as error:
        is_at_the_cut = error.msg.startswith("Unterminated") or error.pos > len(decoded) - 10
        return len(start) >= START_BYTES and is_at_the_cut
    except (ValueError, RecursionError):
        return False
    return not decoded[end:].partition("\n")[0].strip()


def _opens_json(start: bytes) -> object:
    return _OPENS_JSON(text_start(start))


def _reader(hint: Callable[[bytes], object], *also: str) -> Reader:
    return Reader(read=read, hint=hint, also=frozenset(also), is_harmless=lambda _: True)


READERS = {
    formats.GEOJSON: _reader(lambda start: _opens_json(start) and _GEOJSON_TYPE(start)),
    formats.JSON: _reader(_opens_json, formats.GEOJSON, formats.JSON_LINES),
    formats.JSON_LINES: _reader(_opens_json, formats.JSON),
}
