"""Small files in the formats other than RDF, made on the spot."""

import io
import json
import random
import sqlite3
import struct
import tarfile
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


def xlsx(*rows):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(file)
    return file.getvalue()


def ods(*rows):
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows)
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


def geopackage(rows, *, contents="gpkg_contents"):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(f"""
            PRAGMA application_id = 0x47504B47;
            CREATE TABLE {contents} (table_name TEXT, data_type TEXT);
            INSERT INTO {contents} VALUES ('old "ships"', 'features');
            CREATE TABLE "old ""ships""\" (name TEXT);""")
        database.executemany('INSERT INTO "old ""ships""" VALUES (?)', [(f"Ship {n}",) for n in range(rows)])
        database.commit()
        return database.serialize()


def shapefile(count):
    """The members of its zip."""

    def with_header(records):
        return struct.pack(">I20xI", 9994, (100 + len(records)) // 2) + struct.pack("<II64x", 1000, 1) + records

    points = (struct.pack(">II", n + 1, 10) + struct.pack("<Idd", 1, n, n) for n in range(count))
    attributes = struct.pack("<4BIHH20x", 3, 126, 1, 5, count, 33, 1) + b"\r" + b" " * count
    return {"a.shp": with_header(b"".join(points)), "a.shx": with_header(bytes(8 * count)), "a.dbf": attributes}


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
