"""JSON, JSON Lines and GeoJSON. Their records are the items of an array, the lines, or the features."""

import json
import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from disthealth.documents import ColumnType
from disthealth_core import formats
from disthealth_core.content import partial_results
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import excerpt_of
from disthealth_core.content.columns import KEPT_COLUMNS, MAX_COLUMNS, TYPED_RECORDS, Columns, type_of, wider
from disthealth_core.content.digests import Hash
from disthealth_core.content.findings import CutError, EmptyError, InvalidError
from disthealth_core.content.json_stream import JsonStream
from disthealth_core.content.reader import FileReading, Reader, text_of
from disthealth_core.content.signatures import START_BYTES, text_start
from disthealth_core.content.structured_errors import error_in_json

_OPENS_JSON = re.compile(rb'\{\s*+(?:"|\})|\[\s*+(?:[\[\]{"\d-]|true|false|null)').match
_GEOJSON_TYPE = re.compile(rb'"type"\s*:\s*"Feature(?:Collection)?"').search
# Each type of GeoJSON object, with the member that it cannot do without.
_GEOJSON = {
    "FeatureCollection": "features",
    "Feature": "geometry",
    "GeometryCollection": "geometries",
    **dict.fromkeys(("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"), "coordinates"),
}
_MAX_TEXT_CHARS = 33_000_000
# The objects in which APIs wrap their counts, and those that may hold their records too.
_FRAMES = ("meta", "pagination")
_ENVELOPES = ("result", "results", "response", "data", "d", "hits", *_FRAMES)
# The usual names of the array of records, the likeliest first.
_RECORD_NAMES = ("features", "records", "results", "data", "items", "rows", "value", "result", "docs", "hits")
# What stands beside the records and only describes them.
_ABOUT_THE_RECORDS = partial_results.NAMES | {
    *_RECORD_NAMES,
    *re.split(
        r"\s+",
        "type success status help message errors warnings links parameters params fields columns metadata previous "
        "facet_groups sort include_total records_format total_estimation_threshold total_was_estimated "
        "@odata.context odata.metadata crs bbox timeStamp numberReturned objectIdFieldName uniqueIdField "
        "globalIdFieldName displayFieldName fieldAliases geometryType geometryProperties spatialReference hasZ hasM "
        "facets responseHeader",
    ),
}
# Beside an empty array, these are no data either: plain values, and objects.
_FACT_OF_THE_ANSWER = re.compile(
    r"(?i)(?:api_?)?version|generator|generated(?:_?at)?|licen[cs]e|copyright|attribution|timestamp|ttl|last_?updated?"
    r"|took|timed_out|max_score|sql|query|remark|sourceid|first|last|prev|self|empty|size|number|pages"
    r"|(?:total|number_?of)_?(?:elements|pages|items|records|count)"
).fullmatch
_PARTS_OF_THE_ANSWER = {"links", "_links", "_shards", "head", "osm3s", "pageable", "sort"}
_KNOWN_NAMES = _ABOUT_THE_RECORDS | {*_ENVELOPES, *_GEOJSON.values(), "properties"}
# Some APIs keep a record's fields a level down: the member that tells so, and the one with the fields.
_WRAPPED_FIELDS = {
    "OpenDataSoft's Search API 1": ("recordid", "fields"),
    "OpenDataSoft's Explore API 2.0": ("links", "record"),
    "The same, a level further down": ("size", "fields"),
    "Elasticsearch": ("_id", "_source"),
}
# Past this many members near the top, only those with a known name are looked at.
_OUTLINED_MEMBERS = 200
_OUTLINED_DEPTH = 3
# The names of more arrays than this are keys, such as days or places, and name no tables.
_MOST_TABLES = 12
# The last record is compared with this many at the start.
_COMPARED_RECORDS = 100
# In place of a value that is not kept.
_NESTED = object()


def read(document: Document, reading: FileReading) -> None:
    digest = Hash()
    tap = (lambda text: digest.update(text.encode(errors="surrogateescape"))) if reading.describes else None
    outline = _Outline(JsonStream(text_of(document, reading), _MAX_TEXT_CHARS, tap), document.syntax, reading)
    try:
        outline.read()
    except CutError:
        _report(outline, document, reading, is_whole=False)
        raise
    tables = outline.tables
    if words := next(filter(None, (records.closing_error() for records in tables)), None):
        raise InvalidError(f"the records break off, and the server's error follows them. It says: {words}")
    if outline.has_values_in_a_row:
        raise InvalidError("the file has several JSON values after one another, and not one a line")
    if outline.is_spread and document.syntax == formats.JSON_LINES:
        reading.warn("other-format", "It is one JSON value over several lines. Declare it as JSON.", document)
    _report(outline, document, reading, is_whole=True)
    # Beside records, it is the time of the request. Without them it may be the data.
    digest.update(b"" if tables else outline.timestamp.encode(errors="surrogateescape"))
    reading.tables, reading.digest = {records.name: records.columns() for records in tables}, digest.digest()
    if not outline.has_data:
        raise EmptyError("no features" if tables and tables[0].name == "features" else "no items")


def _report(outline: "_Outline", document: Document, reading: FileReading, *, is_whole: bool) -> None:
    tables = outline.tables
    count = sum(records.count for records in tables)
    if outline.has_data:
        reading.found(count)
    if outline.lines.count > 1 and document.syntax != formats.JSON_LINES:
        message = "It has one value a line, which most readers of JSON refuse. Declare it as JSON Lines."
        reading.warn("json-lines", message, document)
    if len(tables) == 1 and (part := partial_results.partial_result(outline.members, count if is_whole else None)):
        reading.warn("partial-result", part, document)


class _Records:
    """The items of an array, or the lines of a file, as they pass."""

    def __init__(self, name: str, *, with_types: bool) -> None:
        self.name, self.count = name, 0
        # An item has started, though it may not have ended yet.
        self.is_begun = False
        # The number of the first item that is no object.
        self.first_other = 0
        self._types: dict[str, ColumnType | None] = {}
        self._typed_records = TYPED_RECORDS if with_types else 0
        self._first: dict[str, Any] = {}
        self._last: Any = None
        # The names in the records at the start, but for the last that was taken.
        self._earlier_names = set[str]()

    @property
    def has_data(self) -> bool:
        return self.is_begun and not (self.count == 1 and self._last in (None, {}, []))

    def begin(self) -> None:
        self.is_begun = True

    def take(self, batch: list[Any]) -> None:
        if not self.first_other and {*map(type, batch)} != {dict}:
            self.first_other = self.count + next(n for n, one in enumerate(batch, 1) if not isinstance(one, dict))
        if not self.count and isinstance(batch[0], dict):
            self._first = {name: _shallow(value, 1) for name, value in batch[0].items()}
        earlier = [self._last, *batch[:-1]][: max(_COMPARED_RECORDS - self.count, 0)]
        self._earlier_names.update(*[one for one in earlier if isinstance(one, dict)])
        for one in batch[: max(self._typed_records - self.count, 0)]:
            for name, value in self._fields(one) if isinstance(one, dict) else ():
                if (known := self._types.get(name)) != "string" and len(self._types) < KEPT_COLUMNS:
                    self._types[name] = wider(known, type_of(value))
        self.count, self._last, self.is_begun = self.count + len(batch), batch[-1], True

    def columns(self) -> Columns:
        return [(name, one or "string") for name, one in self._types.items()]

    def as_page(self) -> dict[str, Any] | None:
        """The World Bank's API, for one, gives a pair: the facts of a page, and its records."""
        facts, items = self._first, self._last or []
        if self.count != 2 or not isinstance(items, list) or not {"page", "total"} <= facts.keys():
            return None
        records = _Records("items", with_types=self._typed_records > 0)
        if items:
            records.take(items)
        return {**facts, records.name: records}

    def closing_error(self) -> str | None:
        """The last item, if it is an error and unlike the others. In an array, it must plainly be the server's."""
        last = self._last
        if self.count < 2 or not isinstance(last, dict) or self._earlier_names.issuperset(last):
            return None
        is_unlike = 2 * len(self._first.keys() & last.keys()) < max(len(self._first), 1)
        is_the_servers = last.get("error") is True or str(last.get("status", last.get("code"))).startswith("5")
        return error_in_json(last) if is_unlike and (is_the_servers or self.name == "lines") else None

    def _fields(self, record: dict[str, Any]) -> Iterable[tuple[str, object]]:
        if record.get("type") == "Feature" or (self.name == "features" and "geometry" in record):
            inner = record.get("properties") or record.get("attributes")
            return inner.items() if isinstance(inner, dict) else ()
        if self.name == "features" and isinstance(inner := record.get("attributes"), dict):
            return inner.items()
        for sign, name in _WRAPPED_FIELDS.values():
            if sign in record and isinstance(record.get(name), dict):
                record = record[name]
        return record.items()


class _Outline:
    """What stands near the top of a document. An array there becomes `_Records`, and what lies deeper is dropped."""

    def __init__(self, stream: JsonStream, syntax: str, reading: FileReading) -> None:
        self._stream, self._syntax, self._with_types = stream, syntax, reading.describes
        # The first value, under the empty name.
        self._document: dict[str, Any] = {}
        self._members_left = _OUTLINED_MEMBERS
        self.lines = _Records("lines", with_types=reading.describes)
        self.is_spread = self.has_values_in_a_row = False
        # WFS and OGC API stamp each answer. This is kept from the stream's tap.
        self.timestamp = ""

    @property
    def members(self) -> dict[str, Any]:
        """Those of the outermost object, with those of its envelopes in their place."""
        top = self._document.get("")
        if not isinstance(top, dict) or self.lines.count > 1:
            return {}
        members = dict(top)
        for name in (*_ENVELOPES, *_ENVELOPES, *["properties"] * ("features" in top)):
            if isinstance(members.get(name), dict):
                inner = members.pop(name)
                members = inner | members
        return members

    @property
    def tables(self) -> list[_Records]:
        """The array with the usual name for records, or else each array of objects that has a name of its own."""
        top, members = self._document.get(""), self.members
        if self.lines.count > 1 or (members.get("type") == "Feature" and self.lines.count):
            return [self.lines]
        if isinstance(top, _Records):
            return [top]
        arrays = {name: one for name, one in members.items() if isinstance(one, _Records)}
        if members.get("type") == "FeatureCollection":
            return [arrays["features"]] if "features" in arrays else []
        if self._syntax == formats.JSON_LINES and self.lines.count and not self.is_spread:
            return [self.lines]
        named = [arrays[name] for name in _RECORD_NAMES if name in arrays]
        # Numbers under such a name, as in JSON-stat, are values and not records.
        likely = [one for one in named if one.is_begun and (one.name != "value" or not one.first_other)]
        others = [one for name, one in arrays.items() if name not in _KNOWN_NAMES and not one.first_other]
        empty = [one for one in (*named, *others) if not one.is_begun]
        own = [one for one in others if one.is_begun]
        return likely[:1] or (own if len(own) <= _MOST_TABLES else []) or ([] if own else empty[:1])

    @property
    def has_data(self) -> bool:
        top, members, tables = self._document.get(""), self.members, self.tables
        if members.get("type") == "GeometryCollection" and isinstance(shapes := members.get("geometries"), _Records):
            return shapes.has_data
        if not tables:
            return top not in (None, {})
        if (has_records := any(one.has_data for one in tables)) or members.get("type") == "FeatureCollection":
            return has_records
        outer = top if isinstance(top, dict) else {}
        in_frames = {name for frame in map(outer.get, _FRAMES) if isinstance(frame, dict) for name in frame}
        beside = members.keys() - (in_frames - outer.keys()) - _PARTS_OF_THE_ANSWER
        return any(_is_data(name, members[name], tables[0].name in _RECORD_NAMES) for name in beside)

    def read(self) -> None:
        stream, is_geojson = self._stream, self._syntax == formats.GEOJSON
        if stream.peek() != "{" and is_geojson:
            stream.value()
            raise InvalidError("this is JSON but not GeoJSON, which is an object with a type")
        first_line = stream.line
        self._outline(self._document, "", 0)
        value, ended_on = self._document[""], stream.line
        self.is_spread = ended_on > first_line
        while True:
            if is_geojson:
                _require_geojson(value)
            self.lines.take([value])
            if not stream.peek():
                return
            started_on, value = stream.line, stream.value()
            self.is_spread |= stream.line > started_on
            self.has_values_in_a_row |= self.is_spread or started_on == ended_on
            ended_on = stream.line

    def _outline(self, holder: dict[str, Any], name: str, depth: int) -> None:
        """It fills `holder` as it goes, so that what was read before a cut still counts."""
        stream, opening = self._stream, self._stream.peek()
        if opening == "[" and depth <= _OUTLINED_DEPTH:
            records = holder[name] = _Records(name, with_types=self._with_types)
            for batch in stream.batches(on_item=records.begin):
                records.take(batch)
            if depth == 0 and self._syntax != formats.JSON_LINES:
                holder[name] = records.as_page() or records
        elif opening == "{" and (depth == 0 or (depth < _OUTLINED_DEPTH and name in _ENVELOPES)):
            members: dict[str, Any] = {}
            holder[name] = members
            for key in stream.members():
                self._members_left -= 1
                if key == "timeStamp" and depth == 0 and stream.peek() == '"':
                    item = stream.untapped_item()
                    members[key], self.timestamp = item.value, item.text
                elif self._members_left > 0 or key in _KNOWN_NAMES:
                    members[key] = _NESTED
                    self._outline(members, key, depth + 1)
                else:
                    stream.value()
        else:
            holder[name] = _shallow(stream.value())


def _is_data(name: str, value: Any, is_in_an_envelope: bool) -> bool:
    """Of a member beside an empty array. Where that has no usual name, even "warnings" may hold the data."""
    is_plain = not isinstance(value, dict | _Records) and value is not _NESTED
    if name in _ABOUT_THE_RECORDS and name not in _RECORD_NAMES and (is_plain or is_in_an_envelope):
        return False
    if isinstance(value, _Records):
        return value.has_data
    return value not in (None, "", {}) and not (is_plain and _FACT_OF_THE_ANSWER(name))


def _shallow(value: Any, depth: int = 0) -> Any:
    """Enough of a value to tell its type, and those of its members."""
    if isinstance(value, dict) and depth == 0:
        return {name: _shallow(inner, 1) for name, inner in islice(value.items(), 2 * MAX_COLUMNS)}
    return value[:100] if isinstance(value, str) else _NESTED if isinstance(value, dict | list) else value


def _require_geojson(value: object) -> None:
    members = value if isinstance(value, dict) else {}
    if (needed := _GEOJSON.get(str(kind := members.get("type")))) is None:
        has = f"has the type {excerpt_of(kind)}" if isinstance(kind, str) else "has no type"
        raise InvalidError(f"this is JSON but not GeoJSON: it {has}, where FeatureCollection or the like is needed")
    features = members.get("features")
    if needed not in members or (needed == "features" and not isinstance(features, _Records | list)):
        raise InvalidError(f'this is not GeoJSON: its {kind} has no "{needed}"')
    if needed == "features" and isinstance(features, _Records) and features.first_other:
        raise InvalidError(f"this is not GeoJSON: its feature number {features.first_other:,} is not an object")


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
