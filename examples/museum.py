"""A small portal on loopback: good and bad files, five that break and mend, a map service and an export."""

import gzip
import io
import threading
import time
import zipfile
from email.utils import formatdate
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TURTLE, N_TRIPLES, CSV, HTML = "text/turtle", "application/n-triples", "text/csv", "text/html"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# Each of the files that break is broken for this long, and then sound for as long.
SPELL_S = 16
# From then on, the table of exhibitions lacks a column.
COLUMN_LOST_S = 20
WMS, EXPORT = "application/vnd.ogc.wms_xml", "/exports/tickets.csv"
# Path, declared type, dataset, publisher.
DISTRIBUTIONS = [
    ("paintings.ttl", TURTLE, "Paintings", "Harbour Museum"),
    ("paintings.csv", CSV, "Paintings", "Harbour Museum"),
    ("sparql", "application/sparql-query", "Paintings", "Harbour Museum"),
    ("ships.nt.gz", f"{N_TRIPLES}+gzip", "Ships", "Harbour Museum"),
    ("visitors.csv", CSV, "Visitors", "Harbour Museum"),
    ("loans.xlsx", XLSX, "Loans", "Town Library"),
    ("letters.nt", N_TRIPLES, "Letters", "City Archive"),
    ("maps.ttl", TURTLE, "Maps", "City Archive"),
    ("deeds.ttl", TURTLE, "Deeds", "City Archive"),
    ("coins.ttl", TURTLE, "Coins", "Numismatic Society"),
    ("medals.ttl", TURTLE, "Medals", "Numismatic Society"),
    ("photos.ttl", TURTLE, "Photographs", "Town Library"),
    ("wms?service=WMS&layers=wrecks", WMS, "Shipwrecks", "Harbour Museum"),
    ("wms?service=WMS&layers=lighthouses", WMS, "Lighthouses", "Harbour Museum"),
    (EXPORT[1:], CSV, "Tickets", "Harbour Museum"),
    ("exhibitions.csv", CSV, "Exhibitions", "Harbour Museum"),
    ("acquisitions.csv", CSV, "Acquisitions", "Town Library"),
]
# It is declared to be updated each month, and has not been for more than a year.
OVERDUE = "<#Acquisitions> dct:accrualPeriodicity <http://purl.org/cld/freq/monthly> ."
DAYS_OLD = {"/acquisitions.csv": 400}
# The layer of lighthouses, which the catalogue still names, is gone.
CAPABILITIES = b"""<?xml version="1.0"?>
<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms">
  <Service><Name>WMS</Name><Title>Harbour Museum</Title></Service>
  <Capability><Layer><Title>Charts</Title><Layer><Name>wrecks</Name><Title>Wrecks</Title></Layer></Layer></Capability>
</WMS_Capabilities>"""


def catalogue() -> bytes:
    lines = ["@prefix dcat: <http://www.w3.org/ns/dcat#> .", "@prefix dct: <http://purl.org/dc/terms/> ."]
    for path, media_type, title, publisher in DISTRIBUTIONS:
        lines.append(f'<#{title}> a dcat:Dataset ; dct:title "{title}" ; dct:publisher "{publisher}" ;')
        lines.append(f'    dcat:distribution [ dcat:downloadURL <{path}> ; dcat:mediaType "{media_type}" ] .')
    return "\n".join([*lines, OVERDUE]).encode()


def triples(count: int) -> bytes:
    return b"".join(b'<urn:item:%d> <http://purl.org/dc/terms/title> "Item %d" .\n' % (n, n) for n in range(count))


def table(rows: int) -> bytes:
    return b"day,room,visitors\n" + b"".join(b'%d,"Hall, east",%d\n' % (n, 90 + n % 40) for n in range(rows))


def spreadsheet(rows: int) -> bytes:
    """The least that makes an XLSX file: one sheet, and the parts that lead to it."""
    schemas, types = "http://schemas.openxmlformats.org", "application/vnd.openxmlformats"
    office, main = f"{schemas}/officeDocument/2006/relationships", f'xmlns="{schemas}/spreadsheetml/2006/main"'

    def link(kind: str, target: str) -> str:
        relationship = f'<Relationship Id="one" Type="{office}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{relationship}</Relationships>'

    header = '<row><c t="inlineStr"><is><t>loans</t></is></c></row>'
    cells = header + "".join(f"<row><c><v>{n}</v></c></row>" for n in range(rows))
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{schemas}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{types}-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{XLSX}.main+xml"/>'
        f'<Override PartName="/xl/sheet.xml" ContentType="{XLSX.removesuffix("sheet")}worksheet+xml"/></Types>',
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{office}">'
        '<sheets><sheet name="Loans" sheetId="1" r:id="one"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "sheet.xml"),
        "xl/sheet.xml": f"<worksheet {main}><sheetData>{cells}</sheetData></worksheet>",
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in parts.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return file.getvalue()


def answer(path: str, age_s: float) -> tuple[int, str, bytes]:
    def is_broken(from_s: int) -> bool:
        return age_s >= from_s and (age_s - from_s) // SPELL_S % 2 == 0

    match path:
        case "/catalog.ttl":
            return 200, TURTLE, catalogue()
        case "/paintings.ttl":
            return 200, TURTLE, triples(40)
        case "/paintings.csv":
            return 200, CSV, b"id,title\n1,View of the harbour\n"
        case "/visitors.csv":  # a copy that stopped in the middle of a cell
            return 200, CSV, table(60)[: -10 if is_broken(6) else None]
        case "/loans.xlsx":  # an upload that was cut short
            return 200, XLSX, spreadsheet(25)[: 900 if is_broken(12) else None]
        case "/sparql":
            return 200, "application/sparql-results+json", b'{"head": {"vars": []}, "results": {"bindings": []}}'
        case "/ships.nt.gz":
            return 200, "application/gzip", gzip.compress(triples(9000), mtime=0)
        case "/letters.nt":  # only the deep parse gets as far as its error
            return 200, N_TRIPLES, triples(9000) + b'<urn:item:last one> <urn:title> "Oops" .\n'
        case "/maps.ttl":
            return 200, TURTLE, triples(25) + b"<urn:map> dct:title 'No such prefix' .\n" * is_broken(8)
        case "/deeds.ttl":  # a transient failure, which counts only when the grace has run out
            return (503, HTML, b"<html>Back soon</html>") if is_broken(10) else (200, TURTLE, triples(12))
        case "/coins.ttl":
            return (200, HTML, b"<html>Please sign in</html>") if is_broken(14) else (200, TURTLE, triples(30))
        case "/medals.ttl":
            return 200, TURTLE, b""
        case "/wms":
            return 200, "text/xml", CAPABILITIES
        case "/exports/tickets.csv":
            return 200, CSV, table(500)
        case "/exhibitions.csv" if age_s < COLUMN_LOST_S:
            return 200, CSV, b"title,opens,curator\nKnots,2026-03-01,A. Visser\nTides,2026-09-01,B. Okafor\n"
        case "/exhibitions.csv":
            return 200, CSV, b"title,opens\nKnots,2026-03-01\nTides,2026-09-01\n"
        case "/acquisitions.csv":
            return 200, CSV, b"id,title\n1,Atlas of the coast\n2,Tide tables\n"
    return 404, HTML, b"<html>Not found</html>"


@cache
def started() -> float:
    """At the first request, so that a monitor that is slow to start misses nothing."""
    return time.time()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        path = self.path.partition("?")[0]
        status, media_type, body = answer(path, time.time() - started())
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        # An export is made on request, so it has no length and no date.
        if path != EXPORT:
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Last-Modified", formatdate(started() - 86_400 * DAYS_OLD.get(path, 1), usegmt=True))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


class Site(ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """A probe hangs up when it has read enough."""


def start() -> str:
    """Serve in the background, and give the catalogue's URL."""
    server = Site(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/catalog.ttl"
