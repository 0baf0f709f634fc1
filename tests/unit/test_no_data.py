"""Answers that hold no data or only a part, and the sound files that look like them."""

import json

import pytest

from tests.support import files
from tests.support.files import EXCEPTION_REPORT, features, gml, shapefile, table, tarred, xlsx
from tests.support.parsing import described, gist, judged, short
from tests.support.samples import WEB_PAGE, zipped

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"7c" * 32 + b"\nsize 91234\n"
FEED = {
    "agency.txt": "agency_name,agency_url\nFerries,https://ferries.example\n",
    "stops.txt": "stop_id,stop_name\n1,Quay\n",
    "routes.txt": "route_id,route_type\n1,4\n",
    "trips.txt": "route_id,trip_id\n1,1\n",
    "stop_times.txt": "trip_id,stop_id\n1,1\n",
    "calendar.txt": "service_id,monday\n1,1\n",
}
CUT_ZIP = zipped({"b.csv": table(300)})[:-200]
PHP = b"<br />\n<b>Fatal error</b>:  Uncaught PDOException in /a.php:3\nStack trace:\n#0 {main}\n"
PHP += b"  thrown in <b>/a.php</b> on line <b>3</b><br />\n"
PYTHON = b'Traceback (most recent call last):\n  File "export.py", line 9, in rows\nTimeoutError: too slow\n'
JAVA = b"java.sql.SQLException: Connection closed\n\tat org.docks.Export.run(Export.java:41)\n\t... 12 more\n"


def collection(count, **members):
    return json.dumps(members | json.loads(features(count)))


def wfs(count, attributes, end=""):
    text = gml(count).decode().replace("FeatureCollection ", f"FeatureCollection {attributes} ")
    return text.replace("</gml:FeatureCollection>", f"{end}</gml:FeatureCollection>")


def without(members, name):
    return {key: value for key, value in members.items() if key != name}


@pytest.mark.parametrize(
    ("name", "raw", "says"),
    [
        *((name, POINTER, "Git LFS pointer") for name in ("csv", "json", "xlsx", "parquet", "zip", "ttl", "pdf")),
        *(
            (name, zipped({"a.csv": POINTER, "README.md": "Ships"}), "In a.csv: This is a Git LFS")
            for name in ("csv", "zip")
        ),
        ("csv", "/annex/objects/SHA256E-s91234--7c7c.csv\n", "git-annex pointer"),
        (
            "json",
            '[{"message": [{"id": "175", "key": "Invalid format", "value": "No such indicator"}]}]',
            "No such ind",
        ),
        ("json", '[{"error": {"code": 403, "message": "Quota used up"}}]', "403: Quota used up"),
        ("json", '[{"errorCode": "INVALID_SESSION_ID", "message": "Session expired"}]', "Session expired"),
        ("csv", '{"error_code": "ODSQLError", "message": "Unknown field"}', "Unknown field"),
        ("json", '{"response": {"result": {"error": "Invalid key"}}}', "Invalid key"),
        ("json", '{"meta": {"status": 500, "message": "Broken"}, "data": []}', "500: Broken"),
        ("json", '{"status": "error", "data": {"message": "Broken"}}', "Broken"),
        (
            "json",
            '{"responseHeader": {"status": 400, "QTime": 1}, "error": {"msg": "No field", "code": 400}}',
            "No field",
        ),
        ("json", '{"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "No method"}}', "No method"),
        ("json", '{"error": [{"status": 404, "id": 100, "label": "No such table"}]}', "No such table"),
        ("json", '{"version": "2.0.0", "exceptions": [{"code": "X", "locator": "a", "text": "No type"}]}', "No type"),
        ("json", '{"code": "NoApplicableCode", "description": "No database"}', "No database"),
        ("json", '{"code": "dataset.missing", "error": true, "message": "Gone", "data": {"id": "a"}}', "Gone"),
        ("json", '{"Message": "An error has occurred.", "ExceptionType": "System.Exception"}', "has occurred"),
        ("json", '{"code": 404, "name": "Not Found", "description": "No such page"}', "No such page"),
        ("json", '{"code": 500, "title": "Something went wrong"}', "went wrong"),
        ("json", '{"status": "error", "title": "Ongeldig", "description": "Probeer later"}', "Ongeldig"),
        ("json", '{"status": 400, "title": "Check your query"}', "Check your query"),
        ("xml", '<errors><error code="401">Invalid key</error></errors>', "401: Invalid key"),
        ("xml", "<response><status>error</status><message>Invalid key</message></response>", "Invalid key"),
        ("xml", '<OAI-PMH><request>urn:a</request><error code="badVerb">No verb</error></OAI-PMH>', "badVerb: No verb"),
        ("xml", '<m:Error><m:ErrorMessage code="100"><c:Text>No results</c:Text></m:ErrorMessage></m:Error>', "No res"),
        ("xml", "<s:Envelope><s:Body><s:Fault><faultstring>Busy</faultstring></s:Fault></s:Body></s:Envelope>", "Busy"),
        ("csv", "ERROR: the export failed.\nPlease try again.\n", "It says: ERROR: the export failed"),
        ("csv", "503 Service Unavailable\nNo server is available\n", "503 Service Unavailable"),
        ("csv", PYTHON, "too slow"),
        ("gtfs", zipped(without(FEED, "stop_times.txt")), "no rows in stop_times.txt"),
        ("gtfs", zipped(FEED | {"trips.txt": "route_id,trip_id\n"}), "no rows in trips.txt"),
        ("gtfs", zipped(without(FEED, "calendar.txt")), "calendar.txt or calendar_dates.txt"),
        ("csv", zipped({"inner.zip": CUT_ZIP}), "In inner.zip: The zip archive is damaged"),
        (
            "zip",
            zipped({"inner.zip": zipped({"a.csv": table(3)})}, 0).replace(b"a.csv", b"b.csv"),
            "a checksum is wrong",
        ),
    ],
    ids=short,
)
def test_what_stands_in_place_of_the_data_is_named(name, raw, says):
    parsed = described(name, raw)
    assert (parsed.finding, parsed.data_digest) == ("syntax-error", None)
    assert says in parsed.message


def test_a_damaged_archive_inside_one_that_was_not_read_to_its_end_accuses_nobody():
    inner = zipped({"a.csv": table(3)}, 0).replace(b"Dock", b"Duck")
    assert judged("zip", zipped({"a.zip": inner}, 0)[:200], whole=False).finding == "data"


def test_a_pointer_is_no_data_even_when_the_format_is_a_guess():
    assert gist(judged("csv", POINTER, certainty="guessed")) == "invalid"


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        ("csv", "# Docks, by port\n# Licence: CC0\nid,street,trees\n"),
        ("csv", "# Docks\nstreet\n"),
        ("csv", "id,street\n# no rows were found\n"),
        ("csv", "# only\n# comments\n"),
        ("csv", "country,2023,2024\n"),
        ("csv", "No data was found for this query\n"),
        ("xlsx", xlsx(("id", "street"))),
        ("xlsx", xlsx(("Docks of the harbour",), ("id", "street"), Second=[("a", "b")])),
        ("xlsx", xlsx(("id", "street"), Notes=[("Exported from the docks",), ("on the first of May",)])),
        ("csv", "// Docks\nid,street\n"),
        ("ods", files.ods(("id", "street"))),
        ("json", '{"geometryType": "esriGeometryPoint", "fields": [{"name": "id"}], "features": []}'),
        ("json", '{"total_count": 0, "results": []}'),
        ("json", '{"success": true, "result": {"fields": [{"id": "a"}], "records": [], "total": 0}}'),
        ("json", "[{}]"),
        ("json", '{"alerts": []}'),
        ("json", '{"last_updated": 1700000000, "ttl": 60, "data": {"stations": []}}'),
        ("json", '{"count": 0, "first": "?page=1", "api_version": "1.0.1", "data": []}'),
        ("json", '{"meta": {"view": {"name": "Docks"}}, "data": []}'),
        ("json", '{"head": {"vars": ["s"]}, "results": {"bindings": []}}'),
        ("json", '{"content": [], "totalElements": 0, "size": 20, "number": 0, "empty": true}'),
        ("json", '[{"page": 0, "pages": 0, "total": 0}, null]'),
        ("csv", "id,street,trees\nNo data available\n"),
        ("csv", "id|street|trees\n(0 rows)\n"),
        ("csv", "Docks 2026\nid,street,trees\n"),
        ("xlsx", xlsx(("id", "street"), ("No records found",))),
        ("geojson", '{"type": "GeometryCollection", "geometries": []}'),
        ("kml", "<kml><Document><name>Docks</name><Folder/></Document></kml>"),
        ("gpx", '<gpx creator="a"><metadata><name>Docks</name></metadata></gpx>'),
        ("zip", zipped(shapefile(0) | {"a.prj": "GEOGCS[]", "a.shp.xml": "<a>b</a>", "wfsrequest.txt": "urn:a"})),
        ("zip", zipped({"a.gpkg": files.geopackage(0)})),
        ("zip", zipped({"a.csv": table(0), "a.xlsx": xlsx(("id", "street")), "README.txt": "Ships"})),
    ],
    ids=short,
)
def test_a_sound_file_without_data_is_empty(name, raw):
    assert gist(described(name, raw)) == "empty"


@pytest.mark.parametrize(
    ("name", "raw", "wanted"),
    [
        ("json", '[{"message": "Quay closed"}, {"message": "Quay open"}]', "valid 2"),
        ("json", '[{"error": "leak", "time": "09:00"}]', "valid 1"),
        ("json", '[{"id": 1, "depth": 4}, {"error": "no reading"}]', "valid 2"),
        ("json", '{"success": true, "data": {"code": 404, "message": "Not Found"}}', "valid"),
        ("json", '{"result": {"error": 0.02, "depth": 4}}', "valid"),
        ("json", '{"error": "none", "status": "open"}', "valid"),
        ("json", '{"error": "some rows are late", "data": [{"id": 1}]}', "valid 1"),
        ("json", '{"name": "Alba", "tons": 412, "items": []}', "valid"),
        ("json", '{"name": "Alba", "crew": []}', "valid"),
        ("json", '{"generation": {"wind": 1200}, "outages": []}', "valid"),
        ("json", '{"warnings": [{"area": "Coast"}], "watches": []}', "valid"),
        ("json", '{"status": "ok", "message": {"items": [{"id": 1}]}, "notices": []}', "valid"),
        ("json", '{"meta": {"depth": "m"}, "depth": 12.3, "alerts": []}', "valid"),
        ("json", '{"name": "Library", "exceptions": ["2026-12-25"]}', "valid"),
        ("json", '{"exceptions": [{"code": "E1", "description": "Medical"}]}', "valid 1"),
        ("csv", table(3) + b"\nError: standard error of the estimate\n", "valid 3"),
        ("csv", 'id,said\n1,"It failed.\nError: disk full"\nSource: the docks\n', "valid 1"),
        ("json", '{"alerts": [], "quays": [{"id": 1}]}', "valid 1"),
        ("json", '[{"code": 404, "name": "Harbour North", "description": "Bus line"}]', "valid 1"),
        ("json", '{"name": "Lift at the station", "status": "failure", "description": "Out of service"}', "valid"),
        ("xml", '<errors><error code="404">Gone</error><error code="500">Broken</error></errors>', "valid"),
        ("csv", table(3) + b"Standard error: below one ton\n", "valid 3"),
        ("csv", table(3) + b"\nError: 3%\n", "valid 3"),
        ("csv", "said,at\nup,08:00\nERROR: disk full,09:00\n", "valid 2"),
        ("csv", 'id,said\n1,"It failed.\nERROR: disk full"\n', "valid 1"),
        ("tsv", "id\tpage\n1\t<html><title>Error</title></html>\n", "valid 1"),
        ("csv", "Name of the owner\nSmith, Ann, Dr\n", "valid"),
        ("csv", "answer,count\nNo data,4\n", "valid 1"),
        ("jsonl", '{"time": 1, "message": "up"}\n{"time": 2, "message": "down", "error": "disk"}\n', "valid 2"),
        ("jsonl", '{"id": 1}\n{"error": "a"}\n{"id": 2}\n{"error": "b"}\n', "valid 4"),
        ("xml", "<response><error>0.2</error><depth>4</depth></response>", "valid"),
        ("xml", "<error><ship>Alba</ship><text>Leak</text></error>", "valid"),
        ("csv", "error\nleak\nrust\n", "valid 2"),
        ("csv", "Error: kind,count\nleak,3\n", "valid 1"),
        ("csv", "said,at\nFatal error: out of memory in a.php on line 3,09:00\n", "valid 1"),
        ("csv", "said\nup\nFatal error: out of memory in a.php on line 3\n", "valid 2"),
        ("csv", b'id,said\n1,"' + PYTHON.replace(b'"', b'""') + b'"\n', "valid 1"),
        ("csv", b'id,said\n1,"It failed:\n' + JAVA.rstrip() + b'"\n', "valid 1"),
        ("tsv", 'id\tanswer\n1\t{"error": "Not found"}\n', "valid 1"),
        ("csv", 'answer\n{"id": 1}\n{"error": "Not found"}\n', "valid 2"),
        ("csv", "Sorry, this export is not available.\nTry again later.\n", "not-judged"),
        ("kml", "<kml><Document><NetworkLink/></Document></kml>", "valid"),
        ("zip", zipped({"README.txt": "Ships"}), "valid"),
        ("zip", zipped({"a.csv": table(0), "a.tif": b"II*\0"}), "valid empty-member"),
        ("zip", zipped({"a.csv": table(2), "b.csv": POINTER}), "valid 2 broken-member"),
        ("zip", zipped({"a.zip": CUT_ZIP}), "valid broken-member"),
        ("zip", zipped({"a.zip": CUT_ZIP, "b.csv": table(2)}), "valid 2 broken-member"),
        ("zip", zipped({"a.zip": zipped({"a.png": bytes(99)})[:-9], "b.csv": table(2)}), "valid 2 broken-member"),
        (
            "zip",
            zipped({"a.tgz": tarred({"a.csv": table(300)}, "w:gz")[:-200], "b.csv": table(2)}),
            "valid 2 broken-member",
        ),
        ("csv", zipped({"a.zip": CUT_ZIP, "b.csv": table(2)}), "valid 2 broken-member"),
        ("zip", zipped({"a.zip": zipped({"a.csv": "a"}).replace(b"\x14\0\0", b"\x14\0\1", 1)}), "valid"),
        ("odt", zipped({"mimetype": "a", "current.xml": "", "content.xml": "<a><p>Ships</p></a>"}), "valid"),
        ("gtfs", zipped(FEED | {"transfers.txt": "from_stop_id,to_stop_id\n"}), "valid 6"),
        ("gtfs", zipped({f"feed/{name}": text for name, text in FEED.items()}), "valid 6 nested-feed"),
        ("gtfs", zipped({"bus.zip": zipped(FEED), "rail.zip": zipped(FEED)}), "valid 12 nested-feed"),
    ],
    ids=short,
)
def test_what_only_looks_so_is_not_accused(name, raw, wanted):
    assert gist(judged(name, raw)) == wanted
    assert wanted == "not-judged" or gist(described(name, raw)) == wanted


@pytest.mark.parametrize(
    ("name", "raw", "says"),
    [
        ("csv", table(40) + EXCEPTION_REPORT, "Unknown layer"),
        ("csv", table(40)[:-1] + EXCEPTION_REPORT, "Unknown layer"),
        ("csv", b'a,b\n1,2\n{"error": "Timed out", "code": 500}\n', "Timed out"),
        ("csv", table(20_000) + b'{\n  "error" : true,\n  "message" : "Internal error"\n}\n', "Internal error"),
        ("csv", table(40) + PHP, "Uncaught PDOException"),
        ("csv", table(40) + b"\nFatal error: Out of memory in /a.php on line 9\n", "Out of memory"),
        ("csv", table(40) + PYTHON, "too slow"),
        ("csv", table(40) + JAVA, "Connection closed"),
        ("csv", table(40) + WEB_PAGE.replace(b"Log in", b"500 Internal Server Error"), "500 Internal"),
        ("csv", table(40) + b"41,Do<html><title>500 Internal Server Error</title></html>", "500 Internal"),
        ("csv", table(40) + b"ERROR: canceling statement due to statement timeout\n", "statement timeout"),
        ("csv", table(20_000) + b"ERROR:\nORA-01555: snapshot too old\n", "snapshot too old"),
        ("csv", table(40) + b"SQLSTATE[HY000]: General error: 2006", "SQLSTATE"),
        ("csv", table(40) + b"Streaming interrupted due to the following error: NotFound(404, a)\n", "NotFound"),
        ("jsonl", '{"id": 1}\n{"id": 2}\n{"error": "Timed out"}\n', "Timed out"),
        ("json", '[{"id": 1}]\n{"error": "Timed out"}\n', "Timed out"),
        ("json", '[{"id": 1}, {"error": true, "message": "Internal error", "status": 500}]', "Internal error"),
        ("gml", wfs(2, "", "<wfs:truncatedResponse/>"), "truncatedResponse"),
    ],
    ids=short,
)
def test_a_file_that_ends_in_the_servers_error_is_invalid(name, raw, says):
    parsed = described(name, raw)
    assert parsed.finding == "syntax-error"
    assert "the server's error follows" in parsed.message
    assert says in parsed.message


@pytest.mark.parametrize(
    ("name", "raw", "says"),
    [
        ("geojson", collection(10, numberMatched=48_000, numberReturned=10), "only 10 of 48,000 records"),
        ("geojson", collection(10, totalFeatures=11), "only 10 of 11 records"),
        ("geojson", collection(3, properties={"exceededTransferLimit": True}), "stopped after 3 records"),
        ("json", '{"features": [{"attributes": {"a": 1}}], "exceededTransferLimit": true}', "stopped after 1 record,"),
        ("json", '{"total_count": 58, "results": [{"a": 1}]}', "only 1 of 58"),
        ("json", '{"result": {"records": [{"a": 1}], "limit": 1, "total": 7}}', "only 1 of 7"),
        ("json", '[{"page": 1, "per_page": 1, "total": 17}, [{"a": 1}]]', "only 1 of 17"),
        ("json", '{"content": [{"a": 1}], "totalElements": 9}', "only 1 of 9"),
        ("json", '{"value": [{"a": 1}], "@odata.nextLink": "?skip=1"}', "stopped after 1"),
        ("gml", wfs(2, 'numberMatched="90" numberReturned="2"'), "only 2 of 90"),
        ("gml", wfs(2, 'numberMatched="unknown" next="?start=2"'), "stopped after 2"),
        ("geojson", collection(10, numberMatched=10, numberReturned=10), None),
        ("geojson", collection(10, numberMatched="unknown", exceededTransferLimit=False), None),
        ("json", '{"total": 5000, "items": [{"price": 5000}]}', None),
        ("gml", wfs(2, 'numberMatched="2" numberReturned="0"'), None),
    ],
    ids=short,
)
def test_a_result_that_the_server_capped_is_said_to_be_a_part(name, raw, says):
    parsed = described(name, raw)
    assert parsed.finding == "data"
    assert [(one.code, says in one.message) for one in parsed.warnings] == ([("partial-result", True)] if says else [])


def test_the_start_of_a_long_answer_tells_of_a_part_only_by_the_servers_own_counts():
    capped = collection(900, numberMatched=5000, numberReturned=900)
    assert "only 900 of 5,000" in judged("geojson", capped[:9000], whole=False).warnings[0].message
    assert judged("geojson", collection(900, numberMatched=900)[:9000], whole=False).warnings == ()
