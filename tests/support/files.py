"""Small files in the formats other than RDF, made on the spot."""

import io
import json
import random
import sqlite3
import struct
import tarfile
import zipfile
from contextlib import closing

import openpyxl
import pypdf
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet
from PIL import Image

from tests.support.samples import zipped

EXCEPTION_REPORT = b"""<?xml version="1.0"?><ows:ExceptionReport xmlns:ows="http://www.opengis.net/ows/1.1">
<ows:Exception exceptionCode="InvalidParameterValue"><ows:ExceptionText>Unknown layer</ows:ExceptionText>
</ows:Exception></ows:ExceptionReport>"""
CAPABILITIES = b'<WMS_Capabilities version="1.3.0"><Service><Title>Docks</Title></Service></WMS_Capabilities>'


def table(rows):
    return b"ship,port,tons\n" + b"".join(b'%d,"Dock %d, west",%d\n' % (n, n * 7919 % 10007, n) for n in range(rows))


def features(count):
    points = [{"type": "Feature", "geometry": {"type": "Point", "coordinates": [n, 1.5]}} for n in range(count)]
    return json.dumps({"features": points, "type": "FeatureCollection"}, indent=1).encode()


def gml(count):
    members = '<gml:featureMember><t:Ship xmlns:t="urn:t:"><t:name>Zoë</t:name></t:Ship></gml:featureMember>\n' * count
    opening = '<gml:FeatureCollection xmlns:gml="http://www.opengis.net/gml"><gml:boundedBy/>\n'
    return f"{opening}{members}</gml:FeatureCollection>".encode()


def xlsx(*rows, epoch=None, **more_sheets):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.epoch = epoch or workbook.epoch
    for name, its_rows in {None: rows, **more_sheets}.items():
        sheet = workbook.create_sheet(name) if name else workbook.active
        for row in its_rows:
            sheet.append(row)
    workbook.save(file)
    return file.getvalue()


def xlsx_parts(rows, strings=None, prefix=""):
    """The members of a workbook whose one sheet has this XML for its rows."""
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="a" Type="{links}/worksheet" Target="/xl/worksheets/Ships.xml"/>'
    cells = f"<{prefix}sheetData>{rows}</{prefix}sheetData>"
    return {
        "[Content_Types].xml": "<Types/>",
        "xl/workbook.xml": '<workbook xmlns:r="urn:r"><sheets><sheet name="Ships" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{link}</Relationships>",
        **({"xl/sharedStrings.xml": f"<sst>{strings}</sst>"} if strings else {}),
        "xl/worksheets/ships.xml": f"<{prefix}worksheet>{cells}</{prefix}worksheet>",
    }


def rezipped(raw, when, replaced=None, method=zipfile.ZIP_DEFLATED, **options):
    """The same members under another date, after those that take the place of some."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return zipped(members | (replaced or {}), method, when=when, **options)


def ods(*rows):
    """A row is a tuple of texts, or XML."""
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    row_of = "<table:table-row>{}</table:table-row>".format
    body = "".join(row if isinstance(row, str) else row_of("".join(map(cell.format, row))) for row in rows)
    spaces = " ".join(f'xmlns:{name}="{prefix}:{name}:1.0"' for name in ("office", "table", "text"))
    content = f'<office:document-content {spaces}><table:table table:name="A">{body}</table:table>'
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": content + "</office:document-content>",
    }
    return zipped(members, 0)


def compound_file(sectors, stream="Workbook"):
    """A table, a directory and one chain of sectors, with nothing in them that a library could read."""
    header = bytearray(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(76, b"\0") + b"\0\0\0\0".ljust(436, b"\xff"))
    struct.pack_into("<H12xII", header, 30, 9, 1, 1)
    links = [0xFFFFFFFD, 0xFFFFFFFE, *range(3, sectors), 0xFFFFFFFE]
    allocation = struct.pack(f"<{len(links)}I", *links).ljust(512, b"\xff")
    return bytes(header) + allocation + stream.encode("utf-16-le").ljust(512 * (sectors - 1), b"\0")


def parquet(rows):
    file = io.BytesIO()
    write_parquet(Table.from_pydict({"tons": Array(list(range(rows)), DataType.int64())}), file)
    return file.getvalue()


def geopackage(rows, *, contents="gpkg_contents", then=""):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(f"""
            PRAGMA application_id = 0x47504B47;
            CREATE TABLE {contents} (table_name TEXT, data_type TEXT);
            INSERT INTO {contents} VALUES ('old "ships"', 'features');
            CREATE TABLE "old ""ships""\" (name TEXT);""")
        database.executemany('INSERT INTO "old ""ships""" VALUES (?)', [(f"Ship {n}",) for n in range(rows)])
        database.executescript(then)
        database.commit()
        return database.serialize()


def shapefile(count, layer="a", day=5):
    """The members of its zip."""

    def with_header(records):
        return struct.pack(">I20xI", 9994, (100 + len(records)) // 2) + struct.pack("<II64x", 1000, 1) + records

    points = (struct.pack(">II", n + 1, 10) + struct.pack("<Idd", 1, n, n) for n in range(count))
    fields = [(b"name", b"C", 4, 0), (b"tons", b"N", 4, 0), (b"depth", b"N", 4, 1), (b"built", b"D", 8, 0)]
    header = struct.pack("<4BIHH20x", 3, 126, 1, day, count, 33 + 32 * len(fields), 21)
    records = b"".join(b" Alba%4d 1.520260105" % (n * 7919 % 9973) for n in range(count))
    attributes = header + b"".join(struct.pack("<11sc4xBB14x", *field) for field in fields) + b"\r" + records
    index = with_header(bytes(8 * count))
    return {f"{layer}.shp": with_header(b"".join(points)), f"{layer}.shx": index, f"{layer}.dbf": attributes}


def picture(kind, side=24, **options):
    file = io.BytesIO()
    Image.frombytes("L", (side, side), random.Random(side).randbytes(side * side)).save(file, kind, **options)
    return file.getvalue()


def pdf(pages=1, password=None):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()


def tarred(members, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()
