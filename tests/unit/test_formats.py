"""What each reader makes of sound, untidy, empty and broken files."""

import csv
import io
import lzma
import random
import tracemalloc

import pytest

from disthealth_core.content.csv_rows import ordinary_rows
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.judging import Judgement
from disthealth_core.content.reader import FileReading
from disthealth_core.content.registry import READERS, suggested_by
from disthealth_core.formats import KNOWN_TYPES, ZIP, format_named
from tests.support import files
from tests.support.files import EXCEPTION_REPORT, features, gml, picture, shapefile, table, tarred, xlsx
from tests.support.parsing import described, expected, gist, judged, short, streamed
from tests.support.samples import BAD_LINE, JSONLD, SMALL, WEB_PAGE, XML, document, packed, zipped

ROWS = (("ship", "tons"), ("Aurora", "412"), ("Zoë", "9"))
STORE_ERROR = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message><Bucket>docks</Bucket></Error>"
KML = b"<kml><Document><Placemark/><Placemark/></Document></kml>"
OWL_XML = (
    b'<Ontology xmlns="http://www.w3.org/2002/07/owl#" ontologyIRI="urn:o"><Prefix name="a" IRI="urn:a"/></Ontology>'
)
# The first flag of a member says that it is encrypted.
LOCKED_ZIP = zipped({"a.csv": table(9)}).replace(b"PK\3\4\x14\0\0", b"PK\3\4\x14\0\1")
MOVIE = b"\0\0\0\x10ftypisom\0\0\0\0" + b"\0\0\0\x64mdat".ljust(100, b"\1")
SOUND = {
    "csv": table(40),
    "json": b'[\n {"ship": "Zo\xc3\xab", "tons": [1.5e3, null]},\n {"ship": "Aurora"}\n]',
    "geojson": features(3),
    "gml": gml(3),
    "kml": KML,
    "xlsx": xlsx(*ROWS),
    "ods": files.ods(*ROWS),
    "parquet": files.parquet(50),
    "gpkg": files.geopackage(50),
    "shp": zipped(shapefile(5)),
    "pdf": files.pdf(),
    "png": picture("PNG"),
    "jpeg": picture("JPEG"),
    "tiff": picture("TIFF"),
    "webp": picture("WEBP"),
    "tar": tarred({"a.csv": table(3)}),
}


@pytest.mark.parametrize(
    ("name", "raw", "wanted"),
    [
        ("csv", "ship;price\r\nAurora;1,5\r\nZoë;2,5\r\n", "valid 2"),
        ("csv", 'ship;note\nAurora;"one,""two\nlines,"\nZoë;\n', "valid 2"),
        ("csv", "ship,tons\rAurora,412\r", "valid 1"),
        ("csv", "sep=;\nship;tons\nAurora;412\n", "valid 1"),
        ("csv", "ship\ttons\nZoë\t9\n".encode("utf-16"), "valid 1"),
        ("csv", b"Ships, by port\n\n" + table(4) + b"\nSource: the docks\nSee also, later\n", "valid 4"),
        ("csv", b"Ships,,\n,,\n" + table(4) + b",,\nSource: the docks,,\n", "valid 4"),
        ("csv", ",tons\n0,412\n1,9\n", "valid 2"),
        ("csv", "ship,tons\nAurora,412,\n", "valid 1"),
        ("csv", "ship\nAurora\nZoë | II\n", "valid 2"),
        ("csv", "captain\nSmith, John\n", "valid"),
        ("csv", 'pipe,n\n12" steel,1\n"so-called" brass,2\n', "valid 2"),
        ("csv", "[1],[2]\n3,4\n", "valid 1"),
        ("csv", "ship,tons\nZoë,9\n".encode("cp1252"), "valid 1 not-utf-8"),
        ("csv", "ship,tons\n\ufffd,9\n", "valid 1"),
        ("csv", table(3) + b"4,Dock\n" + b"5,Dock,6\n", "valid 5 ragged-rows"),
        ("csv", table(3) + b"<!DOCTYPE html>\n<html><body>\nSorry\n</body></html>\n", "valid 3 appended-error"),
        ("csv", 'ship,page\nAurora,"<html>\n</html>"\nZoë,<html></html>\n', "valid 2"),
        ("csv", "at,said\n9:00,Fatal error: out of memory\n", "valid 1"),
        ("csv", "ship,tons\n,\n,\n", "empty"),
        ("csv", "Ships\n\nship,tons\n", "empty"),
        ("csv", "\ufeff\r\n", "empty"),
        ("csv", "ship,tons\nZoë,9\n".encode("utf-16-le"), "not-judged"),
        ("csv", "# Ships, by port\n# 2026\n" + table(2).decode(), "valid 2"),
        ("csv", "#,ship\n1,Aurora\n", "valid 1"),
        ("csv", table(2) + bytes(200), "valid 2"),
        ("csv", "@base,@prefix\n1,2\n", "valid 1"),
        ("csv", LOCKED_ZIP, "not-judged"),
        ("zip", LOCKED_ZIP, "not-judged"),
        ("jsonl", '{"a": 1}\r{"a": 2}\r', "valid 2"),
        ("json", '["\\ude00"]', "valid 1"),
        ("json", '{"title": "Gone", "status": "locked"}', "valid"),
        ("xml", '<!DOCTYPE a [<!ENTITY b SYSTEM "absent.xml">]><a>&b;</a>', "valid"),
        ("gif", picture("GIF"), "valid"),
        ("gif", picture("GIF").removesuffix(b";"), "valid"),
        ("bmp", picture("BMP", 23), "valid"),
        ("jp2", picture("JPEG2000"), "valid"),
        ("mp4", MOVIE, "valid"),
        ("mp4", MOVIE + b"a maker's note", "valid"),
        ("tsv", 'id\tname\n1\t"The Big One\n2\tQuay\n3\tpipe of 12"\n', "valid 3"),
        ("tsv", 'id\tname\n1\t"two\nlines"\n2\tQuay\n', "valid 2"),
        ("tsv", '"id"\t"name"\n1\t"a\tb"\n2\t"Quay"\n', "valid 2"),
        ("tsv", "id\tname\n" + "1\tQuay\n" * 9000 + '2\t"Big\n3\tDock\n', "valid 9002"),
        ("csv", 'id\tname\n1\t"The Big One\n2\tQuay\n', "valid 2"),
        ("csv", 'id,name\n1,"pipe of 12\\""\n2,Dock\n', "valid 2"),
        ("csv", 'id,name\n1,"the \\"Alba\\", \\\\"\n2,"a \\"\nb\\" c"\n3,Dock\n', "valid 3"),
        ("csv", table(9000) + b'1,"12\\"",2\n2,Dock,3\n', "valid 9002"),
        ("csv", 'id,path\n1,"C:\\docks\\"\n2,"a\nD:\\"\n3,"x"\n', "valid 3"),
        ("csv", 'id,json\n1,"{""a"": ""\\""b\\"", c""}"\n2,x\n', "valid 2"),
        ("csv", "id,name\n1,Quay\\, west\n2,Dock\n", "valid 2"),
        ("csv", 'id, name\n1, "Quay, west"\n2, "Dock, east"\n', "valid 2"),
        ("csv", b"PK00" + zipped({"a.csv": table(2)}), "valid 2"),
        ("zip", b"PK\x07\x08" + zipped({"a.csv": table(2)}, 0, piped=True), "valid 2"),
        ("csv", "id,pipe\n" + '1,"12\\""\n' * 9000, "valid 9000"),
        ("csv", "id,path\n" + '1,"C:\\"\n' * 9000, "valid 9000"),
        ("json", b'\xef\xbb\xbf["\xe9"]', "valid 1 not-utf-8"),
        ("csv", "ship,9\x1d", "valid 1"),
        ("xlsx", files.rezipped(SOUND["xlsx"], (2026, 1, 1, 0, 0, 0), {"xl/styles.xml": "<a"}), "valid 2"),
        ("xlsx", b"PK00" + SOUND["xlsx"], "valid 2"),
        ("tsv", "ship\tnote\nAurora\ta, b, c\n", "valid 1"),
        ("json", "[1e999, 123456789012345678901234567890]", "valid 2"),
        ("json", '[{"a": 1}]'.encode("utf-16"), "valid 1"),
        ("json", '["Zoë"]'.encode("cp1252"), "valid 1 not-utf-8"),
        ("json", '{"a": 1}\n\n{"a": 2}', "valid 2 json-lines"),
        ("jsonl", '{"a": 1}\r\n[2]\r\n', "valid 2"),
        ("json", '{"errors": [{"message": "leak", "ship": "Aurora"}]}', "valid"),
        ("json", '{"error": 0.03, "status": "measured"}', "valid"),
        ("json", '{"code": 404, "name": "Route 404"}', "valid"),
        ("json", " [ ] ", "empty"),
        ("json", "{}", "empty"),
        ("json", features(0), "empty"),
        ("geojson", '{"type": "Feature", "geometry": null}', "valid 1"),
        ("xml", '<?xml version="1.0" encoding="Shift_JIS"?><a>船</a>'.encode("shift-jis"), "valid"),
        ("xml", '<!DOCTYPE a SYSTEM "absent.dtd"><a><b>&far;</b></a>', "valid"),
        ("xml", "<errors><error><message>Leak</message></error></errors>", "valid"),
        ("xml", "<ships xmlns='urn:t:'>\n</ships>", "empty"),
        ("gpx", "<gpx><wpt/></gpx>", "valid"),
        ("gml", gml(0), "empty"),
        ("kmz", zipped({"doc.kml": KML, "files/pin.png": b"not read"}), "valid 2"),
        ("rss", "<rss><channel><item/></channel></rss>", "valid 1"),
        ("xls", SOUND["xlsx"], "valid 2 other-format"),
        ("xlsx", SOUND["ods"], "valid 2 other-format"),
        ("xlsx", zipped({"readme.txt": b"Hello", "ships.xlsx": SOUND["xlsx"]}), "valid 2"),
        ("xlsx", xlsx(("one text and nothing else",)), "valid 1"),
        ("xlsx", xlsx(("Ships",), (), *ROWS), "valid 2"),
        ("xlsx", xlsx(), "empty"),
        ("xls", files.compound_file(9), "not-judged"),
        ("xlsx", files.compound_file(9, "EncryptedPackage"), "not-judged"),
        ("parquet", files.parquet(0), "empty"),
        ("gpkg", files.geopackage(0), "empty"),
        ("gpkg", SOUND["gpkg"][:18] + b"\2\2" + SOUND["gpkg"][20:], "valid 50"),
        ("shp", zipped({"a.shp": shapefile(5)["a.shp"]}), "valid 5 missing-member"),
        ("shp", zipped({"north.zip": SOUND["shp"], "south.zip": SOUND["shp"]}), "valid 10"),
        ("shp", zipped(shapefile(0)), "empty"),
        ("pdf", b"\n" + SOUND["pdf"] + bytes(300), "valid"),
        ("pdf", zipped({"a.pdf": SOUND["pdf"], "b.dat": b"x" * 70_000}, 0), "valid"),
        ("pdf", tarred({"a.pdf": SOUND["pdf"], "b.dat": b"x" * 70_000}), "valid"),
        ("pdf", files.pdf(password="secret"), "not-judged"),
        ("jpeg", picture("JPEG", progressive=True) + b"a video", "valid"),
        ("csv", zipped({"a.csv": table(2), "b.csv": table(0), "readme.txt": b"a,b\n1,2\n"}), "valid 2 empty-member"),
        ("csv", zipped({"stops.txt": table(2)}), "valid 2"),
        ("csv", zipped({"a.csv": table(0)}), "empty"),
        ("csv", zipped({"notes.dat": b"Hello"}), "not-judged"),
        ("csv", tarred({"a.csv.gz": packed(table(2), "gzip")}, "w:xz"), "valid 2"),
        ("csv", lzma.compress(table(2), lzma.FORMAT_ALONE), "not-judged"),
        ("zip", zipped({"a.json": b"[1,", "b.csv": table(2)}), "valid 2 broken-member"),
        ("zip", zipped({"folder/": b""}), "empty"),
        ("tar", tarred({}), "empty"),
        (XML, zipped({"a.xml": document(XML, 2), "about.xml": b"<notes><rdf:RDF >"}), "valid"),
        (JSONLD, zipped({"a.json": document(JSONLD, 2)}), "valid"),
    ],
    ids=short,
)
def test_untidy_is_valid_and_a_gap_is_no_verdict(name, raw, wanted):
    assert gist(judged(name, raw)) == wanted


@pytest.mark.parametrize(
    ("name", "raw", "says"),
    [
        ("csv", table(2) + b'3,"Dock\n9, we', "on line 4: the file ends inside a quoted cell"),
        ("csv", WEB_PAGE, "web page (HTML). It says: Log in"),
        ("csv", "<br />\n<b>Fatal error</b>: out of memory", "Fatal error : out of memory"),
        ("csv", STORE_ERROR, "AccessDenied: Access Denied"),
        ("csv", SOUND["json"], "is JSON, and not CSV"),
        ("csv", SOUND["xlsx"], "is XLSX, and not CSV"),
        ("csv", SOUND["pdf"], "is PDF, and not CSV"),
        ("csv", random.Random(1).randbytes(999), "not text"),
        ("csv", zipped({"a.pdf": SOUND["pdf"]}), "It holds a.pdf"),
        ("csv", zipped({"a.csv": table(2), "b.csv": b'a\n"1'}), "in b.csv on line 2"),
        (
            "json",
            '[\n{"a": 1},\n{"a": NaN}\n]',
            'on line 3: not well-formed (it has NaN for a number). It reads: {"a": NaN}',
        ),
        ("json", '{"a": [1,\n2', "on line 2: the file ends in the middle"),
        ("json", "[1]\n[2", "ends in the middle"),
        ("json", "[\n1\n]\n[\n2\n]", "several JSON values"),
        ("json", '{"success": false, "error": {"message": "Not found", "__type": "X"}, "help": "h"}', "Not found"),
        ("json", '{"message": "Forbidden"}', "It says: Forbidden"),
        ("json", '{"status": 503, "title": "Busy", "data": null}', "503: Busy"),
        ("json", '{"detail": "Not found."}', "It says: Not found"),
        ("json", '{"code": "NotFound", "description": "No such ship"}', "NotFound: No such ship"),
        ("json", '{"odata.error": {"code": "", "message": {"lang": "en", "value": "No ship"}}}', "It says: No ship"),
        ("json", '{"a": [1,\r\n2,\r3', "on line 3"),
        ("jsonld", '{"error": "Token needed"}', "It says: Token needed"),
        ("ttl", STORE_ERROR, "It says: AccessDenied: Access Denied"),
        ("csv", SMALL, "is Turtle, and not CSV"),
        ("pdf", "No such ship", "not PDF, for it lacks that format's signature. It reads: No such ship"),
        ("mp4", MOVIE[:-1], "promises 116 bytes, and it has 115"),
        ("gif", picture("GIF")[:-9], "cut short"),
        ("bmp", picture("BMP")[:-9], "cut short"),
        ("jp2", picture("JPEG2000")[:-9], "cut short"),
        ("json", table(3), "is CSV, and not JSON"),
        ("geojson", '{"features": [{"attributes": {}}]}', "has no type"),
        ("geojson", '{"type": "FeatureCollection"}', 'has no "features"'),
        ("geojson", "[1]", "not GeoJSON"),
        ("xml", "<a>\n<b>\n</a>", "on line 3: not well-formed (mismatched tag). It reads: </a>"),
        ("xml", "<a>\n<b/>", "ends before its last element"),
        ("gml", EXCEPTION_REPORT, "InvalidParameterValue: Unknown layer"),
        ("gml", "<ships><ship/></ships>", "nothing in it is GML"),
        ("kml", gml(1), "and not KML"),
        ("wms", KML, "no capabilities"),
        ("xlsx", SOUND["xlsx"][:-99], "workbook is cut short"),
        ("xls", table(3), "is CSV, and not XLS"),
        ("xls", files.compound_file(9)[:-600], "cut short"),
        ("xls", files.compound_file(9, "WordDocument"), "Word"),
        ("xlsx", zipped({"[Content_Types].xml": b"<a/>", "word/document.xml": b"<a/>"}), "holds no workbook"),
        ("xlsx", zipped({"[Content_Types].xml": b"<a/>", "xl/workbook.xml": b"<a>"}), "xl/workbook.xml is broken"),
        ("parquet", b"PAR1" + bytes(40) + SOUND["parquet"][44:], "file is damaged"),
        ("parquet", b"PAR1\x15" + SOUND["parquet"][-200:], "footer"),
        ("gpkg", files.geopackage(1, contents="other"), "no GeoPackage"),
        ("gpkg", SOUND["gpkg"][:8192] + bytes(4096), "damaged"),
        ("shp", zipped({"a.dbf": shapefile(5)["a.dbf"]}), "It holds a.dbf"),
        ("shp", zipped(shapefile(5) | {"a.dbf": shapefile(5)["a.dbf"][:-2]}), "In a.dbf: The file is cut short"),
        ("png", SOUND["png"][:99] + b"?" + SOUND["png"][100:], "damaged"),
        ("png", SOUND["jpeg"], "is JPEG, and not PNG"),
        ("zip", zipped({"a.bin": b"12345678"}, 0).replace(b"345", b"543"), "checksum"),
        ("tar", SOUND["tar"][:1024], "header is broken or missing"),
        ("nt", tarred({"a.nt": SMALL, "b.nt": BAD_LINE}, "w:gz"), "in b.nt on line 1"),
        ("nt", tarred({"a.nt": SMALL}, "w:gz")[:-4], "gzip archive is damaged"),
    ],
    ids=short,
)
def test_a_broken_file_is_told_what_is_wrong(name, raw, says):
    parsed = judged(name, raw)
    assert parsed.finding == "syntax-error"
    assert says in parsed.message


@pytest.mark.parametrize(
    ("named", "raw", "wanted", "syntax"),
    [
        ("rdfxml", b"@prefix t: <urn:t:> . t:a t:b t:c .", "valid", "ttl"),
        ("rdfxml", SMALL, "valid", "ttl"),
        ("nt", document("application/n-quads", 1), "valid", "nq"),
        ("ttl", document(XML, 1), "valid", "rdfxml"),
        ("rdfxml", OWL_XML, "not-judged", "rdfxml"),
        ("rdfxml", b"Prefix(:=<urn:t:>)\nOntology()", "not-judged", "rdfxml"),
        ("nt", SMALL + BAD_LINE, "not-judged", "nt"),
        ("csv", table(0), "not-judged", "csv"),
        ("csv", b"", "empty", "csv"),
        ("csv", SOUND["xlsx"], "valid 2", "xlsx"),
        (None, SOUND["png"][:-20], "not-judged", "png"),
        (None, packed(features(2), "gzip"), "valid 2", "geojson"),
        (None, b"Dear reader, hello.\nThis is, I fear, no table.\n", "not-judged", None),
    ],
    ids=short,
)
def test_a_guess_gives_way_to_the_bytes_and_never_condemns(named, raw, wanted, syntax):
    parsed = judged(named, raw, certainty="guessed")
    assert (gist(parsed), parsed.syntax) == (wanted, syntax and format_named(syntax).media_type)


def test_damage_to_a_declared_compression_is_no_guess():
    assert gist(judged("csv", packed(table(9), "gzip")[:-6], certainty="guessed", is_packed=True)) == "invalid"


def test_every_reader_is_for_a_known_type():
    assert READERS.keys() - KNOWN_TYPES == {ZIP}


@pytest.mark.parametrize("name", sorted(SOUND.keys() - {"shp"}))
def test_the_bytes_suggest_their_own_format(name):
    assert suggested_by(SOUND[name]) == expected(name).media_type


@pytest.mark.parametrize("name", sorted(SOUND))
def test_our_own_cut_is_never_an_error_and_theirs_nearly_always_is(name):
    raw = SOUND[name]
    assert gist(judged(name, raw)).startswith("valid")
    # A table may end after any row, and a tar after the first of its padding.
    ends = random.Random(name).sample(range(1, 1500 if name == "tar" else len(raw) - 8), 25)
    assert {judged(name, raw[:end], whole=False).finding for end in ends} <= {"data", "not-judged"}
    assert name == "csv" or {judged(name, raw[:end]).finding for end in ends} == {"syntax-error"}


@pytest.mark.parametrize("name", sorted(SOUND))
def test_damage_ends_in_a_finding_with_a_reason(name):
    chance = random.Random(name)
    for _ in range(25):
        raw = bytearray(SOUND[name])
        for _ in range(3):
            raw[chance.randrange(min(len(raw), 1200))] = chance.randrange(256)
        parsed = judged(name, bytes(raw))
        assert parsed.finding == "data" or parsed.message


@pytest.mark.parametrize("name", sorted(SOUND))
@pytest.mark.parametrize("size", [1, 61])
def test_the_size_of_the_chunks_changes_nothing(name, size):
    raw = {"csv": table(900).replace(b"\n", b"\r\n"), "geojson": features(140)}.get(name, SOUND[name])
    deep, shallow = streamed(name, raw, size), judged(name, raw, describe=True)
    assert (gist(deep), deep.columns, deep.data_digest) == (gist(shallow), shallow.columns, shallow.data_digest)


def test_what_a_workbook_unpacks_counts_against_the_limit():
    def advance(size):
        raise NotJudgedError("over the limit")

    judgement = Judgement(
        FileReading(expected("xlsx"), {}, advance=advance, is_shallow=False, describes=True), spool=False
    )
    with pytest.raises(NotJudgedError, match="over the limit"):
        judgement.of(judgement.documents(iter([SOUND["xlsx"]])))


def test_counting_rows_in_blocks_agrees_with_the_csv_module():
    chance, counted = random.Random(5), 0
    cells = ["a", "a", "", '"a,b"', '"a""b"', '""', '"a\nb"', '"a"b', 'a"b', '"', "a\rb", '""""', '"a"b"c"', "a,b"]
    for _ in range(5000):
        width, end = chance.randint(1, 3), chance.choice(["\n", "\r\n"])
        block = "".join(",".join(chance.choices(cells, k=width)) + end for _ in range(chance.randint(1, 3)))
        if rows := ordinary_rows(block.encode(), b",", width):
            parsed = list(csv.reader(io.StringIO(block + "\n", newline="")))
            assert [(len(row), any(row)) for row in parsed] == [(width, True)] * rows + [(0, False)], block
            counted += 1
    assert counted > 500


def test_lines_are_counted_through_the_blocks_that_were_not_parsed():
    parsed = judged("csv", table(9000) + b"1,2\n" + table(1)[15:] + b'3,"Do')
    assert "on line 9004" in parsed.message


def test_a_workbook_costs_no_memory_for_its_size_or_its_empty_space():
    strings = "".join(f"<si><t>Ship {n}</t></si>" for n in range(12_000))
    rows = "".join(f'<row><c t="s"><v>{n}</v></c><c><v>{n}.5</v></c></row>' for n in range(12_000))
    raw = zipped(files.xlsx_parts(rows + '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>', strings))
    tracemalloc.start()
    try:
        parsed, peak = streamed("xlsx", raw), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (gist(parsed), peak < 5_000_000) == ("valid 12000", True)


def test_the_repeats_of_an_open_document_are_counted_and_its_empty_ones_cost_nothing():
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    cell = '<table:table-cell table:number-columns-repeated="{}" {}/>'.format
    filled = cell(2, 'office:value-type="float" office:value="1.5"') + cell(16_382, "")
    raw = files.ods(("a", "b"), row(3, filled), row(1_048_000, cell(16_384, "")), ("", "x"))
    parsed = described("ods", raw)
    assert (gist(parsed), [one.type for one in parsed.columns]) == ("valid 3", ["number", "number"])


def test_a_row_that_is_repeated_without_end_meets_the_limit():
    cell = '<table:table-cell table:number-columns-repeated="16384" office:value-type="float" office:value="1"/>'
    parsed = judged(
        "ods",
        files.ods(f'<table:table-row table:number-rows-repeated="999999999">{cell}</table:table-row>'),
        describe=True,
    )
    assert (parsed.finding, parsed.conclusive) == ("data", False)


@pytest.mark.parametrize("describe", [False, True])
def test_a_sheet_that_breaks_after_many_rows_is_damaged(describe):
    rows = "<row><c><v>1</v></c><c><v>2</v></c></row>" * 3000
    parsed = judged("xlsx", zipped(files.xlsx_parts(rows + "<row>")), describe=describe)
    assert (parsed.finding, "ships.xml is broken XML" in parsed.message) == ("syntax-error", True)
