"""The names and types of columns, and the header that they come from."""

import csv
import io
import json
import random
from datetime import date, datetime, time

import msgspec
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from disthealth_core.content.columns import MAX_COLUMNS, type_of
from tests.support import files
from tests.support.files import shapefile, table, tarred, xlsx
from tests.support.parsing import described, judged, short
from tests.support.samples import packed, zipped

HEADER, BODY = ("id", "ship", "tons"), [("1", "Alba", "4.5"), ("2", "Zoë", "9"), ("3", "Bora", "7")]
SHIPS, DOCKS = "id:integer ship:string tons:number", "ship:integer port:string tons:integer"
LAYER = "name:string tons:integer depth:number built:date"


def listed(parsed):
    return " ".join(f"{f'{one.table}/' if one.table else ''}{one.name}:{one.type}" for one in parsed.columns)


def as_csv(rows, delimiter=",", *, padded=False):
    text, width = io.StringIO(), max(map(len, rows)) * padded
    csv.writer(text, delimiter=delimiter).writerows([*row, *[""] * (width - len(row))] for row in rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("wanted", "values"),
    [
        (
            "integer",
            ["0", "-12", "+5", " 7 ", "12.0", "1 234", "1\u202f234", "1'234", "1,234,567", "\uff11\uff12", 3, 3.0],
        ),
        (
            "number",
            ["1.5", "1,5", "-0.25", ".5", "2.00", "1.234", "1,234.5", "1.234,5", "1 234,5", "1.2E+03", "inf", 1.5],
        ),
        ("boolean", ["true", "FALSE", "Yes", "nee", "oui", True]),
        (
            "date",
            [
                "2026-03-01",
                "31/12/2025",
                "12/31/2025",
                "1.3.2026",
                "01-03-26",
                "2026/3/1",
                "1 March 2026",
                "1 févr. 2026",
                "Mar 1, 2026",
                "01-Mar-26",
            ],
        ),
        ("datetime", ["2026-03-01T09:30:00Z", "2026-03-01 09:30", "2026-03-01T09:30:00.25+01:00", "3/1/2026 9:30 PM"]),
        (
            "string",
            ["0100", "007", "+3221234567", "12E3", "1.2.3", "2026-13-01", "32/01/2026", "09:30", "12%", "Quay", [], {}],
        ),
        (None, ["", " ", "NA", "n/a", "NaN", "null", "-", "..", "#N/A", "#DIV/0!", None]),
    ],
    ids=short,
)
def test_a_value_is_typed_as_people_write_it(wanted, values):
    assert [(value, type_of(value)) for value in values] == [(value, wanted) for value in values]


@pytest.mark.parametrize(
    ("rows", "records", "wanted"),
    [
        ([HEADER, *BODY], 3, SHIPS),
        ([("Ships",), HEADER, *BODY], 3, SHIPS),
        ([("Ships", "by port"), (), HEADER, (), *BODY], 3, SHIPS),
        ([("# Ships", " by port", " and size"), ("#2026",), HEADER, *BODY], 3, SHIPS),
        ([*[(f"# line {n}",) for n in range(150)], HEADER, *BODY], 3, SHIPS),
        ([("Exported", "2026-03-01"), ("Source", "Docks"), HEADER, *BODY], 3, SHIPS),
        ([("Ships", "Printed 01/02/2026", "Page 1"), (), HEADER, *BODY], 3, SHIPS),
        ([("#exported 2026-03-01", " by the docks", " v2"), HEADER, *BODY], 3, SHIPS),
        ([("// exported", " by the docks", " v2"), HEADER, *BODY], 3, SHIPS),
        (
            [("Exported", "2026-03-01"), ("By", "Docks"), (), *[row[1:] for row in (HEADER, *BODY)]],
            3,
            "ship:string tons:number",
        ),
        ([HEADER, (), BODY[0], (), BODY[1], (), BODY[2]], 3, SHIPS),
        ([HEADER, *BODY, ("Source: the docks", "", "")], 3, SHIPS),
        ([("# id", "ship", "tons"), (), *BODY], 3, "# id:integer ship:string tons:number"),
        ([("ship", "Address 1"), ("Alba", "Quay 3"), ("Bora", "Dock 7")], 2, "ship:string Address 1:string"),
        (
            [("port", "0", "5", "10", "15"), ("Ghent", "3", "1", "4", "1")],
            1,
            "port:string 0:integer 5:integer 10:integer 15:integer",
        ),
        ([("port", "tons"), (), ("Ghent", "x"), ("Liège", "90"), ("Mons", "21")], 3, "port:string tons:string"),
        ([("port", "t2026"), (), ("Ghent", "1987"), ("Liège", "90"), ("Mons", "21")], 3, "port:string t2026:integer"),
        ([("kind", "a", "b"), ("(1) Tugs", "3", "4"), ("(2) Barges", "7", "")], 2, "kind:string a:integer b:integer"),
        ([("Identity", "", "Size"), HEADER, *BODY], 3, SHIPS),
        ([HEADER, ("", "", "(t)"), *BODY], 3, SHIPS),
        ([HEADER, *BODY, ("Total", "", "20.5"), (), ("Source: the docks",)], 3, SHIPS),
        ([HEADER, *BODY, HEADER, *BODY], 7, SHIPS),
        ([(), *[("", *row) for row in (HEADER, *BODY)]], 3, SHIPS),
        ([("", "ship", "tons"), *BODY], 3, "unnamed:integer ship:string tons:number"),
        ([(" a ", "a", "b\n\x1b c"), *BODY], 3, "a:integer a (2):string b \ufffd c:number"),
        ([("#", "ship", "tons"), *BODY], 3, "#:integer ship:string tons:number"),
        ([("# id", "ship", "tons"), *BODY], 3, "# id:integer ship:string tons:number"),
        ([("port", "2024", "2025"), ("Ghent", "2001", "7")], 1, "port:string 2024:integer 2025:integer"),
        ([("port", "2024"), ("Ghent", "12"), ("Liège", "7")], 2, "port:string 2024:integer"),
        ([("port", "2026-03-01"), ("Ghent", "12"), ("Liège", "7")], 2, "port:string 2026-03-01:integer"),
        ([("field1", "field2"), ("value1", "value2")], 1, "field1:string field2:string"),
        (
            [("a", "b", "c"), ("1", "", "2026-03-01"), ("NA", "", "2026-03-01 09:00")],
            2,
            "a:integer b:string c:datetime",
        ),
        ([("a", "b"), ("1", "9000"), ("many", "0100")], 2, "a:string b:string"),
        # Without a header, the first row is a record, and its values are no names.
        (BODY, 3, "column 1:integer column 2:string column 3:number"),
        (BODY[:1], 1, "column 1:integer column 2:string column 3:number"),
        ([("Ships",), (), *BODY], 3, "column 1:integer column 2:string column 3:number"),
        ([("Ann", "ann@a.example"), ("Bo", "bo@b.example")], 2, "column 1:string column 2:string"),
        ([("Ann", "Ghent"), ("Bo", "Liège"), ("Cy", "Ghent")], 3, "column 1:string column 2:string"),
        ([("Ann", "1984"), ("Bo", "1990")], 2, "column 1:string column 2:integer"),
        ([("Ann", "Quay 3"), ("Bo", "Dock 7")], 2, "column 1:string column 2:string"),
        ([("Ann", "Berth 1"), ("Bo", "Berth 2")], 2, "column 1:string column 2:string"),
        ([("Jan 1", "New Year"), ("May 27", "Spring"), ("Jul 4", "Summer")], 3, "column 1:string column 2:string"),
        ([("# Port: Ghent", " Belgium"), (), ("1", "3.5"), ("2", "4.5")], 2, "column 1:integer column 2:number"),
        ([("Ann", "0100"), ("Bo", "0200")], 2, "column 1:string column 2:string"),
    ],
    ids=range(44),
)
def test_a_table_and_a_workbook_have_their_header_in_the_same_place(rows, records, wanted):
    forms = [("csv", as_csv(rows)), ("csv", as_csv(rows, ";", padded=True)), ("tsv", as_csv(rows, "\t"))]
    if "\x1b" not in "".join(rows[0]):
        forms += [("xlsx", xlsx(*rows)), ("ods", files.ods(*rows))]
    found = [(parsed.records, listed(parsed)) for parsed in (described(*form) for form in forms)]
    assert found == [(records, wanted)] * len(forms)


@pytest.mark.parametrize("epoch", [None, MAC_EPOCH])
def test_a_workbook_types_its_cells_by_their_styles_too(epoch):
    row = (1, 1.5, True, date(2026, 3, 1), datetime(2026, 3, 1, 9, 30), time(9, 30), "=A2*2")  # noqa: DTZ001
    wanted = "a:integer b:number c:boolean d:date e:datetime f:string g:string"
    assert listed(described("xlsx", xlsx(tuple("abcdefg"), row, epoch=epoch))) == wanted


def test_a_workbook_may_have_prefixes_rich_text_and_cells_without_a_place():
    strings = "<si><r><t>sh</t></r><r><t>ip</t></r><rPh><t>no</t></rPh></si><si><t>gross_x0020_tons</t></si>"
    rows = '<x:row><x:c t="s"><x:v>1</x:v></x:c><x:c/><x:c t="s"><x:v>0</x:v></x:c></x:row>'
    rows += '<x:row><x:c><x:v>1.5E3</x:v></x:c><x:c r="C2" t="inlineStr"><x:is><x:t>Alba</x:t></x:is></x:c></x:row>'
    assert listed(described("xlsx", zipped(files.xlsx_parts(rows, strings, "x:")))) == "gross tons:integer ship:string"


GEOMETRY = {"type": "Point", "coordinates": [4.3, 50.8]}
RECORDS = [{"id": 1, "seen": None, "crew": [1]}, {"id": 2.5, "seen": "2026-03-01", "open": True}]
OF_RECORDS = "id:number seen:date crew:string open:boolean"
OF_TWO = "ships/id:number ships/seen:date ships/crew:string ships/open:boolean docks/n:integer"
FEATURES = [{"type": "Feature", "geometry": GEOMETRY, "properties": one} for one in RECORDS]
SECOND_LAYER = """
    CREATE TABLE docks (fid INTEGER, geom MULTIPOLYGON, name TEXT(9), depth REAL, open BOOLEAN, seen DATETIME);
    INSERT INTO gpkg_contents VALUES ('docks', 'features');
"""


@pytest.mark.parametrize(
    ("name", "raw", "records", "wanted"),
    [
        ("json", json.dumps(RECORDS), 2, OF_RECORDS),
        ("jsonl", "\n".join(map(json.dumps, RECORDS)), 2, OF_RECORDS),
        ("jsonl", '{"id": 1}\n', 1, "id:integer"),
        ("json", json.dumps({"links": [{"href": "a"}], "ships": RECORDS}), 2, OF_RECORDS),
        ("json", json.dumps({"result": {"fields": [{"id": "a"}], "records": RECORDS}}), 2, OF_RECORDS),
        ("json", json.dumps({"records": [{"recordid": "a", "fields": one} for one in RECORDS]}), 2, OF_RECORDS),
        ("json", json.dumps({"features": [{"attributes": one} for one in RECORDS]}), 2, OF_RECORDS),
        ("json", json.dumps({"ships": RECORDS, "docks": [{"n": 1}]}), 3, OF_TWO),
        ("json", json.dumps({f"2026-03-{day}": RECORDS for day in range(10, 30)}), None, ""),
        ("json", json.dumps([{"page": 1, "total": 2}, RECORDS]), 2, OF_RECORDS),
        ("json", json.dumps({"head": {"vars": []}, "results": {"bindings": RECORDS}}), 2, OF_RECORDS),
        ("json", json.dumps({"hits": {"hits": [{"_id": "a", "_source": one} for one in RECORDS]}}), 2, OF_RECORDS),
        (
            "json",
            json.dumps({"records": [{"links": [], "record": {"size": 9, "fields": one}} for one in RECORDS]}),
            2,
            OF_RECORDS,
        ),
        ("json", '[{"id": 1, "fields": {"a": 2}}]', 1, "id:integer fields:string"),
        ("json", "[[1, 2], [3, 4]]", 2, ""),
        ("geojson", json.dumps({"features": FEATURES, "type": "FeatureCollection"}), 2, OF_RECORDS),
        ("geojson", json.dumps(FEATURES[1]), 1, "id:number seen:date open:boolean"),
        ("jsonl", "\n".join(map(json.dumps, FEATURES)), 2, OF_RECORDS),
        ("parquet", files.parquet(3), 3, "tons:integer"),
        ("shp", zipped(shapefile(3)), 3, LAYER),
        ("zip", zipped(shapefile(3)), 3, LAYER),
        ("gpkg", files.geopackage(3), 3, "name:string"),
        (
            "gpkg",
            files.geopackage(3, then=SECOND_LAYER),
            3,
            'old "ships"/name:string docks/fid:integer docks/name:string docks/depth:number docks/open:boolean '
            "docks/seen:datetime",
        ),
        ("csv", table(0), None, "ship:string port:string tons:string"),
        ("csv", packed(table(3), "gzip"), 3, DOCKS),
        ("csv", zipped({"a.csv": table(3), "README.txt": "a,b\n1,2\n"}), 3, DOCKS),
        ("csv", tarred({"may/a.csv": b"x\n1\n", "may/b/c.csv": b"y\n1\n"}), 2, "a.csv/x:integer b/c.csv/y:integer"),
        ("zip", zipped({"a.parquet": files.parquet(3), "b.json": "[1,"}), 3, "tons:integer"),
        ("xlsx", xlsx(HEADER, *BODY, Notes=[("Exported from the docks",), ("on the first of May",)]), 3, SHIPS),
        (
            "xlsx",
            xlsx(("a", "b"), (1, 2), Ports=[("port",), ("Ghent",)]),
            2,
            "Sheet/a:integer Sheet/b:integer Ports/port:string",
        ),
        (
            "zip",
            zipped({"a.xlsx": xlsx(("x",), (1,), B=[("y",), (1,)]), "c.zip": zipped({"d.csv": "z\n1\n"})}),
            3,
            "a.xlsx/Sheet/x:integer a.xlsx/B/y:integer c.zip/d.csv/z:integer",
        ),
    ],
    ids=short,
)
def test_each_format_lists_its_columns(name, raw, records, wanted):
    parsed = described(name, raw)
    assert (parsed.records, listed(parsed)) == (records, wanted)


def test_the_layers_of_a_zip_are_known_by_their_names():
    parsed = described("shp", zipped(shapefile(1, "out/north") | shapefile(2, "out/south")))
    assert [one.table for one in parsed.columns] == ["north"] * 4 + ["south"] * 4


@pytest.mark.parametrize(("at", "wanted"), [(999, "string"), (1000, "integer")])
def test_types_are_those_of_the_first_thousand_records(at, wanted):
    values = ["x" if n == at else n for n in range(1500)]
    forms = [
        ("csv", "a,b\n" + "".join(f"{one},1\n" for one in values)),
        ("json", json.dumps([{"a": one} for one in values])),
    ]
    assert [described(*form).columns[0].type for form in forms] == [wanted] * 2


def test_a_total_is_no_record_at_the_end_of_a_long_table_either():
    assert described("csv", table(9000) + b'"Total",,"40,495,500"\n').records == 9000


def test_a_probe_does_without_columns_and_digest():
    parsed = judged("csv", table(3))
    assert (parsed.conclusive, parsed.columns, parsed.data_digest) == (True, (), None)


def test_order_and_separator_change_no_name_even_past_the_limit():
    chance, names = random.Random(3), [f"c{n}" for n in range(MAX_COLUMNS + 50)] + ["c7", ""]
    found = set()
    for delimiter in ",;\t|":
        chance.shuffle(names)
        columns = described("csv", as_csv([names, ["1,5"] * len(names)], delimiter)).columns
        found.add(frozenset((one.name, one.type) for one in columns))
    assert [len(one) for one in found] == [MAX_COLUMNS]


def test_the_columns_of_any_file_fit_in_an_event():
    record = {'🚢"' * 200 + str(n): "2026-03-01T09:00" for n in range(700)}
    columns = described("json", zipped({f"{'🚢' * 99}{n}.json": json.dumps([record]) for n in range(2)})).columns
    assert (len(set(columns)), len(msgspec.json.encode(columns)) < 105_000) == (MAX_COLUMNS, True)
