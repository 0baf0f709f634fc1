"""The shallow parse: what it calls valid, invalid and empty, and that our own cut never accuses a file."""

import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disthealth_core.content.archives import Document
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.content.reader import Expected
from disthealth_core.content.shallow import parse_start
from disthealth_core.content.signatures import SLICE_BYTES
from tests.support.samples import (
    ARCHIVES,
    BAD_LINE,
    EXTENSIONS,
    JSONLD,
    LARGE,
    N3,
    NQ,
    NT,
    SMALL,
    STREAMED,
    TRIG,
    TTL,
    WEB_PAGE,
    XML,
    about_ship,
    document,
    packed,
    rdfxml,
    zipped,
)

BOM = b"\xef\xbb\xbf"
TURTLE = '''@base <http://ships.example/> . @prefix t: <urn:t:> . PREFIX x: <http://www.w3.org/2001/XMLSchema#>
# A comment with a "quote
<aurora> a t:Ship ; t:name "Zoë 🚢"@en-GB-oxendict, 'Å\\u00e5\\U0001F6A2', """two
"lines\\"""" ; t:tons 4.12e+2, -0.5, 412 ; t:afloat true ; t:a.b t:c\\-d%20e ;
  t:built "1876"^^x:gYear ; t:crew ( _:a.1 [ t:rank 1 ] ) .
'''
LINES = '<urn:s> <urn:p> "Zoë \\"\\u00e5"@en-GB{0} . # note\r\n_:a.b <urn:p> "1"^^<urn:t:n>{0} .\n'
PROPERTIES = (
    '<t:name xml:lang="">Zoë &amp; &#229; &t;</t:name><!-- note --><t:log><![CDATA[a < b]]></t:log>\n'
    '<t:page rdf:parseType="Literal"><b>x</b></t:page><t:none rdf:parseType="Literal"/>\n'
    '<t:crew rdf:parseType="Collection"><rdf:Description rdf:about="&t;1"/></t:crew>'
)
DOCTYPE = "<!DOCTYPE rdf:RDF [<!ENTITY t 'urn:t:'>]>\n"
NODE = {"@id": "urn:s", "name": ['Zoë 🚢 "\\', -1.5e30, True, None], "urn:t:crew": {"@list": [1, {"name": "x"}]}}
CONTEXT = {"name": {"@id": "urn:t:name"}}


def encoded(encoding):
    return about_ship(PROPERTIES, f'<?xml version="1.0" encoding="{encoding}"?>\n{DOCTYPE}').encode(encoding)


# Each has every kind of token that a cut can fall into.
INTRICATE = {
    "turtle": (TTL, TURTLE.encode()),
    "turtle with a mark": (TTL, BOM + TURTLE.encode()),
    "n-triples": (NT, LINES.format("").encode()),
    "n-quads": (NQ, LINES.format(" <urn:g>").encode()),
    "trig": (TRIG, f"{TURTLE} GRAPH t:g {{ t:a t:b 1 }} {{ t:a t:b 2 . }}".encode()),
    "n3": (N3, f"{TURTLE} {{ ?x a :Ship }} => {{ ?x :floats true }} . :a!:b = :c .".encode()),
    "rdf/xml": (XML, encoded("UTF-8")),
    "rdf/xml with a mark": (XML, BOM + encoded("UTF-8")),
    "rdf/xml in latin-9": (XML, encoded("ISO-8859-15")),
    "rdf/xml in utf-16": (XML, encoded("UTF-16")),
    "json-ld": (JSONLD, json.dumps({"@context": CONTEXT, "@graph": [NODE, NODE]}, ensure_ascii=False).encode()),
    "json-ld, context last": (JSONLD, BOM + json.dumps({**NODE, "@context": CONTEXT}, indent=1).encode()),
    "json-ld array": (JSONLD, json.dumps([{"@context": CONTEXT, **NODE}] * 2).encode()),
}


def parsed(raw, syntax, *, whole=True):
    expected = Expected(media_type=syntax, url="http://ships.example/")
    return parse_start(raw.encode() if isinstance(raw, str) else raw, whole, expected, {})


def counted(raw, syntax):
    found = parsed(raw, syntax)
    return found.finding, found.message, found.triples


@pytest.mark.parametrize("compression", [None, *ARCHIVES])
@pytest.mark.parametrize("syntax", EXTENSIONS)
def test_every_type_is_read_in_every_archive(syntax, compression):
    assert counted(packed(document(syntax, 5), compression, syntax), syntax) == ("data", None, 5)


@pytest.mark.parametrize("compression", [None, *ARCHIVES])
@pytest.mark.parametrize("name", INTRICATE)
def test_no_cut_of_an_intricate_document_is_invalid_or_empty(name, compression):
    syntax, text = INTRICATE[name]
    raw = packed(text, compression, syntax)
    assert parsed(raw, syntax).finding == "data"
    cuts = {cut: parsed(raw[:cut], syntax, whole=False) for cut in range(len(raw) + 1)}
    assert {cut: one.message for cut, one in cuts.items() if one.finding not in ("data", "not-judged")} == {}


@settings(max_examples=120)
@given(
    syntax=st.sampled_from(list(EXTENSIONS)),
    layers=st.lists(st.sampled_from(ARCHIVES), max_size=2),
    count=st.integers(1, 200) | st.just(7000),
    indent=st.integers(0, 80),
    share=st.floats(0, 1),
)
def test_no_cut_of_any_valid_document_is_invalid_or_empty(syntax, layers, count, indent, share):
    raw = b" " * indent + document(syntax, count)
    for compression in layers:
        raw = packed(raw, compression, syntax)
    assert parsed(raw[: round(share * len(raw))], syntax, whole=False).finding in ("data", "not-judged")


@pytest.mark.parametrize(
    ("syntax", "text", "triples"),
    [
        *((syntax, BOM + document(syntax, 2), 2) for syntax in EXTENSIONS),
        (XML, about_ship("<t:n>Liège</t:n>", '<?xml version="1.0" encoding="ISO-8859-1"?>').encode("latin-1"), 1),
        (XML, about_ship("<t:n>€</t:n>", "<?xml version='1.0' encoding='windows-1252'?>").encode("cp1252"), 1),
        (XML, about_ship("<t:n>船</t:n>", '<?xml version="1.0" encoding="Shift_JIS"?>').encode("shift_jis"), 1),
        (XML, about_ship("<t:n>Liège</t:n>").encode("utf-16"), 1),
        (XML, about_ship("<t:n xml:lang=\"\">a</t:n><t:n xml:lang=''>b</t:n>"), 2),
        (XML, about_ship('<t:n rdf:resource="&t;a"/>', DOCTYPE), 1),
        (XML, about_ship("<t:n>&b;</t:n>", '<!DOCTYPE rdf:RDF [<!ENTITY b "&a;&amp;"><!ENTITY a "x">]>'), 1),
        (XML, about_ship('<t:n rdf:parseType="Literal"/><t:m rdf:parseType="Literal"></t:m>'), 2),
        (XML, about_ship('<t:n xml:lang="en" xmlns:u="urn:u:" rdf:parseType="Literal"/>'), 1),
        (XML, about_ship('<t:n rdf:parseType="Literal"> </t:n><t:m/><t:o></t:o>'), 3),
        (XML, rdfxml('<t:Ship xml:base="fleet/" rdf:about="1"/><t:Ship xml:base="" rdf:ID="a"/>'), 2),
        (XML, '<t:Ship xmlns:t="urn:t:"><?note x?><t:n>a</t:n></t:Ship>', 2),
        (XML, about_ship("<t:n>a<!-- <![CDATA[ -->b<?note x?>c<![CDATA[<!-- ]]]]><![CDATA[> & ]]>d</t:n>"), 1),
        (XML, about_ship('<t:n rdf:parseType="Literal"><!-- none --></t:n>'), 1),
        (N3, "?ship :name 'Aurora' . 'a' :b :c .", 2),
        (TTL, "<a> <#b> <../c> .", 1),
        (NT, SMALL.replace(b"\n", b"\r"), 3),
        (NT, SMALL.rstrip(), 3),
        (JSONLD, '{"@context": "https://schema.org/", "@type": "Boat", "name": "Aurora"}', 2),
        (JSONLD, '{"@graph": [{"@id": "a", "n": 1}], "@context": {"n": "urn:t:n"}}', 1),
        (JSONLD, '{"@context": {"all": "@graph"}, "all": [{"urn:t:n": 1, "not mapped": "x y"}]}', 1),
        (JSONLD, '{"@context": {"n": {"@id": "urn:t:n", "@type": "@json"}}, "n": [1, {"a": 2}]}', 1),
        (JSONLD, '{"@context": {"n": {"@id": "urn:t:n", "@container": "@list"}}, "n": [1, 2]}', 5),
    ],
)
def test_unusual_valid_files_are_valid(syntax, text, triples):
    assert counted(text, syntax) == ("data", None, triples)


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_rdf_xml_may_arrive_in_pieces_of_any_size(size):
    text = about_ship(" " * 5000 + "<t:n>a<!-- > -->b<![CDATA[<]]]]><![CDATA[>]]>c<?d e?></t:n>").encode()
    counter, pieces = TripleCounter(), (text[at : at + size] for at in range(0, len(text), size))
    parse(Document(None, XML, pieces), ParseOptions(url="http://ships.example/", take=counter.take))
    assert counter.total == 1


def test_a_url_that_is_no_iri_does_not_spoil_relative_iris():
    expected = Expected(media_type=TTL, url="http://ships.example/?id[]=1")
    assert parse_start(b"<a> <b> <c> .", True, expected, {}).triples == 1


@pytest.mark.parametrize(
    ("syntax", "text", "says"),
    [
        (NT, SMALL + BAD_LINE, "Invalid N-Triples on line 4"),
        (NT, (SMALL + BAD_LINE).replace(b"\n", b"\r\n"), "It reads: <urn:ship:no name>"),
        (NT, "<a> <urn:p> <urn:o> .", "line 1"),
        (NT, document(NQ, 1), "line 1"),
        (NT, SMALL + '<urn:s> <urn:p> "Liège" .'.encode("latin-1"), "line 4"),
        (NQ, document(NQ, 2) + BAD_LINE, "line 3"),
        (TTL, "\n\nt:a t:b t:c .", "line 3"),
        (TTL, '<urn:s> <urn:p> "a"@toolongforalanguage .', "line 1"),
        (TTL, "<urn:s> <urn:p> <http://a.example/%zz> .", "line 1"),
        (TTL, "<urn:s> <urn:p> 1", "line 1"),
        (TTL, SMALL.decode().encode("utf-16"), "UTF-16"),
        (TRIG, "<urn:g> {\n<urn:s> <urn:p> 1 .", "line 2"),
        (N3, ":a :b :c .\n:a :b .", "line 2"),
        (XML, document(XML, 2).removesuffix(b"</rdf:RDF>\n"), "ends before its last element is closed"),
        (XML, about_ship("\n<t:n>a & b</t:n>"), "line 3"),
        (XML, about_ship('\n\n<t:n rdf:resource="urn:a b"/>'), "line 4"),
        (XML, about_ship("<u:n>a</u:n>"), "line 2"),
        (XML, about_ship("<!--\n--><t:n><![CDATA[\n]]></t:n><u:n/>"), "line 4"),
        (XML, about_ship("<![CDATA[stray]]>"), "line 2"),
        (XML, about_ship("<t:n/><!-- a -- b -->"), "not well-formed"),
        (XML, about_ship("\n<u:n/>\n\n").replace("\n", "\r"), "line 3"),
        (XML, about_ship("<t:n>Liège</t:n>").encode("latin-1"), "line 2"),
        (XML, about_ship('<t:n rdf:parseType="Literal" rdf:resource="urn:a"/>'), "can have no rdf:resource"),
        (XML, about_ship('<t:n t:m="1"\n rdf:parseType="Literal"></t:n>'), "can have no rdf:resource"),
        (XML, document(XML, 1) * 2, "line 4"),
        (XML, "<error><code>NoSuchKey</code></error>", "It says: NoSuchKey"),
        (XML, '<html xmlns="http://www.w3.org/1999/xhtml"><head/></html>', "web page"),
        (JSONLD, '{"urn:p": 1,\n}', "line 2"),
        (JSONLD, '{"urn:p": NaN}', "NaN"),
        (JSONLD, '{"urn:p": 1} {}', "end of the file"),
        (JSONLD, '"text"', "an object or an array"),
        (JSONLD, '[{"urn:p": 1},\n{"@id": 5, "urn:p": 1}]', "line 2"),
        (JSONLD, '{"@id": "http://a.example/a b", "urn:p": 1}', "not a valid IRI"),
        (JSONLD, '{"urn:p": {"@value": "a", "@language": "not a tag"}}', "not a valid language tag"),
        *((syntax, WEB_PAGE, "web page") for syntax in EXTENSIONS),
        (NT, zipped({"a.nt": SMALL, "in/b.nt": BAD_LINE}), "in in/b.nt on line 1"),
    ],
)
def test_an_error_is_named_with_its_place(syntax, text, says):
    found = parsed(text, syntax)
    assert found.finding == "syntax-error"
    assert says in found.message


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        *((syntax, text) for syntax in EXTENSIONS for text in (b"", b" \r\n", BOM)),
        *((NT, packed(b"", compression)) for compression in ARCHIVES),
        (TTL, "@prefix t: <urn:t:> . # nothing yet"),
        (TRIG, "<urn:g> { }"),
        (XML, rdfxml("")),
        (JSONLD, "[]"),
        (JSONLD, '{"ship": "not mapped to any IRI"}'),
        (NT, zipped({})),
    ],
)
def test_a_whole_file_without_statements_is_empty(syntax, text):
    assert counted(text, syntax) == ("empty", None, 0)


@pytest.mark.parametrize(
    ("syntax", "text", "says"),
    [
        (NT, b"7z\xbc\xaf\x27\x1c", "packed with 7z"),
        (NT, zipped({"notes.txt": b"Hello"}), "No member"),
        (N3, "@forAll :x . :x :y :z .", "@forAll"),
        (XML, about_ship("", '<?xml version="1.0" encoding="x-own"?>'), "x-own"),
        (XML, about_ship("<t:n>&far;</t:n>", '<!DOCTYPE rdf:RDF SYSTEM "far.dtd">'), "external DTD"),
        (TTL, b"# long notes\n" * 30_000 + SMALL, "No whole statement"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_we_cannot_read_is_not_judged(syntax, text, says):
    found = parsed(text, syntax)
    assert found.finding == "not-judged"
    assert says in found.message


def test_an_external_entity_reads_no_local_file(tmp_path):
    (secret := tmp_path / "secret").write_text("<broken swordfish")
    found = parsed(about_ship("<t:n>&e;</t:n>", f'<!DOCTYPE rdf:RDF [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'), XML)
    assert found.finding == "not-judged"
    assert "swordfish" not in found.message


@pytest.mark.parametrize("compression", ARCHIVES)
def test_an_archive_that_is_cut_short_or_corrupt_is_invalid(compression):
    raw = packed(document(NT, 200), compression)
    middle = len(raw) // 2
    for damaged in (raw[:middle], raw[:-3], raw[:middle] + bytes(40) + raw[middle + 40 :]):
        assert parsed(damaged, NT).finding == "syntax-error"


@pytest.mark.parametrize("compression", STREAMED)
def test_every_stream_is_read_whatever_pads_it(compression):
    assert counted(packed(SMALL[:50], compression) + packed(SMALL[50:], compression) + bytes(8), NT)[2] == 3


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_each_rdf_member_of_a_zip_is_read_by_its_extension(method, piped):
    members = {
        "README": b"Hello",
        "dump/": b"",
        "__MACOSX/dump/._a.nt": b"\0\5",
        "dump/A.NT": SMALL,
        "dump/b.rdf": document(XML, 2),
        "dump/c.ttl.gz": packed(SMALL, "gzip"),
    }
    assert counted(zipped(members, method, piped=piped), TTL) == ("data", None, 8)


@pytest.mark.parametrize("compression", [None, *ARCHIVES])
def test_the_slice_is_counted_after_decompression(compression):
    before = LARGE[: LARGE.rindex(b"\n", 0, SLICE_BYTES - 100) + 1]
    assert parsed(packed(before + BAD_LINE + LARGE, compression), NT).finding == "syntax-error"
    past = parsed(packed(LARGE + BAD_LINE, compression), NT)
    assert (past.finding, past.conclusive, past.digest) == ("data", False, parsed(LARGE, NT).digest)


def test_one_json_ld_node_longer_than_the_slice_is_valid_so_far():
    text = json.dumps({"@id": "urn:s", "urn:t:crew": {"@set": [{"urn:t:n": n} for n in range(30_000)]}})
    assert parsed(text, JSONLD).finding == "data"
