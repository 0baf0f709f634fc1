"""JSON and XML as they flow by: the same as read whole, wherever the pieces end."""

import gc
import json
import random

import pytest

from disthealth_core.content import json_stream
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.json_stream import JsonStream
from disthealth_core.content.judging import Judgement
from disthealth_core.content.xml_stream import elements
from tests.support.parsing import gist, judged, streamed


def pieces(text, size):
    return (text[at : at + size] for at in range(0, len(text), size))


def any_value(chance, depth=0):
    kind = chance.randrange(8 if depth < 3 else 5)
    if kind < 5:
        return chance.choice([1, -12.5e7, None, True, "a", '},{"a', "],[", ",", '\\",', "é"])
    if kind == 5:
        return {key: any_value(chance, depth + 1) for key in "ab"[: chance.randrange(3)]}
    return [any_value(chance, depth + 1) for _ in range(chance.randrange(6))]


def test_batches_hold_the_items_of_a_sound_array_and_refuse_any_other():
    chance, refused = random.Random(7), 0
    for _ in range(1500):
        shapes = [any_value(chance) for _ in range(chance.randint(1, 3))]
        text = json.dumps(chance.choices(shapes, k=chance.randrange(12)), indent=chance.choice([None, 1]))
        if chance.random() < 0.5:
            at = chance.randrange(1, len(text))
            text = text[:at] + chance.choice(["", ",", "]", "[", '"', "}"]) + text[at + chance.randrange(2) :]
        heard = []
        stream = JsonStream(pieces(text, chance.choice([1, 7, 60, 999])), tap=heard.append)
        try:
            found = [one for batch in stream.batches() for one in batch]
            stream.expect("")
        except InvalidError:
            refused += 1
            with pytest.raises(json.JSONDecodeError):
                json.loads(text)
        else:
            assert (found, "".join(heard)) == (json.loads(text), text)
    assert 300 < refused < 750


def test_a_value_that_is_too_long_to_hold_changes_no_finding(monkeypatch):
    shape = {"type": "Polygon", "coordinates": [[[n, 1.5] for n in range(200)]]}
    feature = {"geometry": shape, "properties": {"id": 1, "crew": list(range(99))}, "type": "Feature"}
    text = json.dumps({"type": "FeatureCollection", "features": [feature] * 3}, indent=1)
    broken = text.replace("199,", "199,,")
    whole = streamed("geojson", text), streamed("geojson", broken).message.partition("It reads")[0]
    monkeypatch.setattr(json_stream, "_DECODED_CHARS", 50)
    assert (streamed("geojson", text, 20), streamed("geojson", broken, 20).message.partition("It reads")[0]) == whole


def test_a_first_record_that_is_longer_than_the_slice_is_data_so_far():
    assert (
        gist(judged("geojson", '{"type": "FeatureCollection", "features": [{"geometry": [1, 2', whole=False)) == "valid"
    )


def test_json_that_is_nested_past_the_limit_is_not_judged():
    assert "nested deeper" in judged("json", "[" * 120_000 + "]" * 120_000).message


@pytest.mark.parametrize("size", [1, 13, 9999])
def test_elements_come_whole_and_in_order_with_what_they_stand_in(size):
    text = '<a xmlns:t="urn:t"><t:row>1<row>2</row></t:row><b n="x"><c/><row>é</row></b><row/></a>'
    placed = elements(pieces(text.encode("latin-1"), size), {"row"}, "latin-1")
    found = [([(one.tag, one.attrib) for one in path], "".join(row.itertext())) for path, row in placed]
    root = ("a", {"xmlns:t": "urn:t"})
    assert found == [([root], "12"), ([root, ("b", {"n": "x"})], "é"), ([root], "")]


def test_elements_that_are_nested_past_the_limit_are_not_judged():
    with pytest.raises(NotJudgedError, match="nested deeper"):
        list(elements(iter([b"<a>" * 5000]), {"row"}))


def test_a_parse_that_stops_at_the_end_of_the_slice_leaves_nothing_in_memory():
    def alive():
        gc.collect()
        return sum(isinstance(one, Judgement) for one in gc.get_objects())

    before = alive()
    assert gist(judged("nt", "<urn:s> <urn:p> <urn:o> .\n" * 10_000 + "<urn:s", whole=False)) == "valid"
    assert alive() == before
