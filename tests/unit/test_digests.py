"""The same data has the same digests, however it is packed and whenever it was written."""

import gzip
import json
import random
import zipfile
from datetime import date

import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from disthealth_core.content.signatures import SLICE_BYTES, raw_bytes_needed
from disthealth_core.messages.fingerprint import digest_of
from tests.support import files
from tests.support.files import features, gml, rezipped, shapefile, table, tarred, xlsx
from tests.support.parsing import described, judged, short
from tests.support.samples import EXTENSIONS, NT, SMALL, document, packed, zipped

MAY, JUNE = (2026, 5, 1, 9, 0, 0), (2026, 6, 2, 10, 30, 0)
ROWS = (("ship", "tons", "built"), ("Alba", 0.1, date(1976, 1, 1)), ("Zoë", 9, None))
NOISE = random.Random(1).randbytes(400_000)


def answer(stamp, count=3, *, last=False, own="09:00"):
    """As OGC API writes it. The features have a property of the same name, which is data."""
    body = {"type": "FeatureCollection", "features": [{"type": "Feature", "properties": {"timeStamp": own}}] * count}
    return json.dumps(body | {"timeStamp": stamp} if last else {"timeStamp": stamp} | body)


def stamped_gml(stamp, count=3):
    return gml(count).replace(b"FeatureCollection ", b'FeatureCollection timeStamp="%b" ' % stamp)


def cells(*values):
    return zipped(files.xlsx_parts("".join(f"<row><c><v>{one}</v></c><c><v>1</v></c></row>" for one in values)))


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        (
            "csv",
            [table(9), gzip.compress(table(9), mtime=5), zipped({"may.csv": table(9)}), tarred({"a.csv": table(9)})],
        ),
        ("csv", [b"# Exported on %b\n" % day + table(9) for day in (b"2026-05-01", b"2.6.2026 at 10:30:00")]),
        (
            "zip",
            [
                zipped({"a.csv": table(9), "b.png": NOISE[:99], "README.txt": "May"}, when=MAY),
                zipped({"README.txt": "June", "june/b.png": NOISE[:99], "june/a.csv": table(9)}, 0, when=JUNE),
            ],
        ),
        ("zip", [zipped({"a.zip": zipped({"b.png": NOISE[:99]}, when=when)}) for when in (MAY, JUNE)]),
        ("docx", [zipped({"word/a.xml": "<a>b</a>", "docProps/core.xml": f"<a>{day}</a>"}) for day in (1, 22)]),
        ("xlsx", [xlsx(*ROWS), xlsx(*ROWS, epoch=MAC_EPOCH), xlsx(*ROWS, (), Blank=[]), rezipped(xlsx(*ROWS), JUNE)]),
        ("xlsx", [cells("0.1", "1200"), cells("0.10000000000000001", "1.2E3")]),
        ("xlsx", [xlsx(("a", "b"), ("c", "d")), files.ods(("a", "b"), ("c", "d"))]),
        ("shp", [zipped(shapefile(5, layer, day)) for layer, day in (("a", 1), ("b", 22))]),
        (
            "gpkg",
            [files.geopackage(5), files.geopackage(5, then="ALTER TABLE gpkg_contents ADD last_change DEFAULT 1")],
        ),
        ("geojson", [answer("09:00:00Z"), answer("10:30:00.25Z")]),
        ("json", [answer(stamp, 9000, last=True) for stamp in ("09:00:00Z", "10:30:00.25Z")]),
        ("gml", [stamped_gml(stamp, 900) for stamp in (b"09:00:00Z", b"10:30:00.25Z")]),
        (NT, [SMALL, packed(SMALL, "xz"), packed(SMALL, "zip"), b"# Dumped on 2026-05-01\n" + SMALL]),
    ],
    ids=short,
)
def test_the_same_data_is_no_update(name, forms):
    (digest,) = {described(name, raw).data_digest for raw in forms}
    assert len(digest) == 32


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        *((syntax, [document(syntax, 3), document(syntax, 3).replace(b"ship:2", b"ship:3")]) for syntax in EXTENSIONS),
        ("csv", [table(0), table(20_000), table(20_000)[:-2] + b"0\n"]),
        ("csv", ["a,b\né,1\n".encode("cp1252"), "a,b\nè,1\n".encode("cp1252")]),
        ("csv", ["# a,b\n1,2\n", "# a,c\n1,2\n"]),
        ("json", ['["é"]'.encode("cp1252"), '["è"]'.encode("cp1252"), "[1.00000000000000000001]", "[1.0]"]),
        ("json", ['{"timeStamp": "09:00", "depth": 4}', '{"timeStamp": "10:00", "depth": 4}']),
        ("geojson", [answer("a"), answer("a", own="10:00"), answer("a", 4), features(3)]),
        ("gml", [stamped_gml(b"a"), stamped_gml(b"a", 4)]),
        ("xlsx", [xlsx(*ROWS), xlsx(*ROWS[:2]), xlsx(*ROWS[:2], ("Zoë", None, 9)), xlsx(*ROWS[:2], B=ROWS[2:])]),
        ("xlsx", [cells(*range(1500), last) for last in (1, 2)]),
        ("ods", [files.ods(("a",), (text,)) for text in ("b c", "b <text:s/>c")]),
        (
            "gpkg",
            [files.geopackage(5), files.geopackage(5, then='UPDATE "old ""ships""" SET name = 1 WHERE rowid = 5')],
        ),
        ("shp", [zipped(shapefile(5) | {"a.prj": one}) for one in ("A", "B")]),
        ("shp", [zipped(shapefile(5) | {"a.dbf": shapefile(5)["a.dbf"][:-1] + last}) for last in (b"5", b"6")]),
        ("parquet", [files.parquet(3), files.parquet(4)]),
        ("pdf", [files.pdf(1), files.pdf(2)]),
        ("zip", [zipped({"a.csv": table(one), "b.csv": table(other)}) for one, other in ((1, 2), (2, 1))]),
        ("zip", [zipped({"a.csv": table(1), name: one}) for one in ("[1,", "[2,") for name in ["b.json"]]),
        ("zip", [zipped({"a.csv": table(1), "b.png": one}) for one in (b"1", b"2")]),
        ("zip", [zipped({"README.txt": one}) for one in ("May", "June")]),
    ],
    ids=short,
)
def test_any_change_of_the_data_is_one(name, forms):
    assert len({described(name, raw).data_digest for raw in forms} - {None}) == len(forms)


def start_digest(name, raw):
    """Of as much as a probe and the importer both take."""
    size = raw_bytes_needed(raw[:8], is_rdf=False)
    return judged(name, raw[:size], whole=len(raw) <= size).digest


def book(noise):
    return zipped({"docProps/core.xml": "", **files.xlsx_parts("<row/>"), "xl/media/a.png": noise})


def properties(length, name="docProps/core.xml"):
    return {name: f"<a>{NOISE[:length].hex()}</a>"}


EXPORTS = {
    "a workbook": ("xlsx", lambda data, when, n, **how: rezipped(book(data), when, properties(n), **how)),
    "a workbook in gzip": (
        "xlsx",
        lambda data, when, n, **how: gzip.compress(rezipped(book(data), when, properties(n), **how), 1, mtime=n),
    ),
    "a workbook in a zip": (
        "zip",
        lambda data, when, n, **how: zipped({"a.xlsx": rezipped(book(data), when, properties(n))}, when=when, **how),
    ),
    "an open document": (
        "ods",
        lambda data, when, n, **how: rezipped(
            files.ods(("a",)), when, properties(n, "meta.xml") | {"Pictures/a": data}, **how
        ),
    ),
    "a text document": (
        "docx",
        lambda data, when, n, **how: zipped(
            properties(n) | {"a.png": data[:200_000], "a.xml": f"<a>{data.hex()}</a>"}, when=when, **how
        ),
    ),
    "pictures": ("zip", lambda data, when, n, **how: zipped(properties(n) | {"a.png": data}, when=when, **how)),
    "a shapefile": (
        "zip",
        lambda data, when, n, **how: zipped(
            dict(reversed(shapefile(len(data) // 20 + data[0], day=when[2]).items())), when=when, **how
        ),
    ),
}


@pytest.mark.parametrize(
    "how", [{}, {"method": zipfile.ZIP_STORED}, {"piped": True}], ids=["deflated", "stored", "piped"]
)
@pytest.mark.parametrize("size", [2000, 400_000])
@pytest.mark.parametrize("export", EXPORTS)
def test_a_file_that_is_zipped_anew_keeps_the_digest_of_its_start(export, size, how):
    name, made = EXPORTS[export]
    data = NOISE[:size]
    first, again = start_digest(name, made(data, MAY, 10, **how)), start_digest(name, made(data, JUNE, 900, **how))
    assert first == again != start_digest(name, made(b"?" + data[1:], MAY, 10, **how))


@pytest.mark.parametrize(
    ("name", "raw"), [("csv", table(20_000)), ("gml", stamped_gml(b"a")), ("png", files.picture("PNG"))], ids=short
)
def test_the_digest_of_a_plain_files_start_is_that_of_its_bytes(name, raw):
    assert start_digest(name, raw) == digest_of(raw[:SLICE_BYTES])
