"""Nothing is dropped unsaid, one bad value costs that value, and an error names its own line."""

import json
import tempfile

import pytest

from disthealth.errors import SourceError
from disthealth_core import formats
from disthealth_core.urls import distribution_id
from tests.support.catalogues import AT, read, read_whole
from tests.support.samples import CSV, PREFIXES, XML

EU = "http://publications.europa.eu/resource/authority/file-type/"
HEAD = " ".join(PREFIXES.split()) + f" @base <{AT}> . @prefix eu: <{EU}> .\n"
RDF = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:d="http://www.w3.org/ns/dcat#">%s</r:RDF>'


async def test_a_distribution_without_a_url_is_listed_with_the_reason(saved):
    text = f"""{HEAD} <urn:set> dcat:distribution [ dcat:downloadURL "" ], [ dcat:accessURL <> ], [], [], <file.csv>,
        [ dct:title "Ships"; s:contentURL "a" ], [ dct:downloadURL <b> ], [ s:containedIn <z>; s:contentUrl "c" ] ."""
    found = await read(saved(text))
    assert {warning.code for one in found for warning in one.warnings} == {"no-url"}
    assert sorted(one.warnings[0].message.removeprefix("The distribution ")[:74] for one in found) == [
        "'Ships' has no URL. It has 'contentURL': did you mean schema:contentUrl?",
        "has an empty dcat:accessURL.",
        "has an empty dcat:downloadURL.",
        "has no URL. Give it a dcat:downloadURL or dcat:accessURL, or in schema.org",
        "has no URL. Give it a dcat:downloadURL or dcat:accessURL, or in schema.org",
        "has no URL. It has 'http://purl.org/dc/terms/downloadURL': did you mean dc",
        f"{AT}file.csv is named, but described nowhere. If that is ",
    ]
    assert [one.id for one in await read(saved(text))] == [one.id for one in found]


async def test_an_empty_url_is_not_the_catalogue_itself_in_any_syntax(saved):
    dcat = "http://www.w3.org/ns/dcat#"
    texts = (
        f"<urn:a> <{dcat}distribution> _:b .\n_:b <{dcat}accessURL> <> .",
        json.dumps({"@context": {"d": dcat}, "d:distribution": {"d:accessURL": {"@id": ""}}}),
        RDF % '<d:Dataset><d:distribution><d:X><d:accessURL r:resource=" "/></d:X></d:distribution></d:Dataset>',
        '<html><p typeof=""><i property="dcat:distribution" typeof=""><a property="dcat:accessURL" href="">',
        json.dumps({"result": {"resources": [{"id": "r", "url": None}]}}),
        f'{HEAD} [] void:dataDump ""; void:sparqlEndpoint <query> .',
    )
    found = await read(*(saved(text, str(number)) for number, text in enumerate(texts)))
    reasons = sorted(warning.message.rpartition(" has ")[2] for one in found for warning in one.warnings)
    assert reasons == ["an empty dcat:accessURL."] * 5 + ["an empty void:dataDump."]


async def test_a_misspelt_key_beside_a_url_is_a_warning(saved):
    (found,) = await read(saved(json.dumps({"distribution": [{"accessURL": f"{AT}a", "downloadUrl": f"{AT}b"}]})))
    assert [warning.code for warning in found.warnings] == ["misspelt-key"]


async def test_half_a_surrogate_pair_costs_one_url(saved):
    found = await read(
        saved(rf'{HEAD} [] void:dataDump <a\uD83D>, "{AT}b\uD83D\uDE00", "{AT}c\\uD83D", <d\U0000D83D> .')
    )
    assert [(one.url.removeprefix(AT), [warning.code for warning in one.warnings]) for one in found] == [
        ("a\ufffd", ["bad-url"]),
        ("b😀", []),
        (r"c\uD83D", []),
        ("d\ufffd", ["bad-url"]),
    ]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('\n\n<?xml version="1.0"?>\n' + RDF % ("\n<u:x/>" + "\n<d:Dataset/>" * 9), "Invalid RDF/XML on line 5"),
        ("{'dataset': []}", "Invalid JSON-LD on line 1"),
        ('// Ours\n{"dataset": []}', "Invalid JSON-LD on line 1"),
        ("{\n  dataset: []}", "Invalid JSON-LD on line 2"),
        (f"{HEAD}[] dct:license <{AT}l ;\n void:dataDump <a> .", 'Turtle on line 2: an IRI lacks its closing ">"'),
        (f'{HEAD}[] void:dataDump <a.nt .\n[] dct:title "a" .\n<b> a <c> .', "on line 2: an IRI lacks"),
        ("www.ships.example/catalog.ttl\n", "put https:// before it"),
        ("ships.example", "put https:// before it"),
        (
            f'{HEAD}\n[] dcat:distribution [ dcat:downloadURL <a.csv ; dcat:mediaType "text/csv" ] .',
            "line 3: an IRI lacks",
        ),
        (f'{HEAD}[] void:dataDump <a.csv; dct:title "a > b" .\n<b> a <c> .', "line 2: an IRI lacks"),
        (f'{HEAD}[] void:dataDump <a ; dct:title "a" .' + '\n[] dct:title "b" .' * 20, "line 2: an IRI lacks"),
        ('{"@type": "Dataset", "name": "Ships", "distribution": {"contentUrl": "a"}}', "no @context"),
        ('[{"@id": "urn:a", "dumps": "a"}]', "no @context"),
        ('<script type="application/ld+json">{"@type": "Dataset", "name": "Ships"}</script>', "no @context"),
    ],
    ids=range(14),
)
async def test_an_error_names_the_right_line_and_syntax(saved, content, says):
    with pytest.raises(SourceError, match=says):
        await read(saved(content))


async def test_a_table_given_as_a_source_leads_to_the_right_option(saved):
    with pytest.raises(SourceError, match=r"not a description of data.*check --file"):
        await read(saved("ship,tons\nAlba,120\n", "ships.csv"))


async def test_the_key_of_a_url_without_its_scheme_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SourceError, match="put https:// before it") as refusal:
        await read("ships.example/catalog?api_key=s3cret")
    assert "s3cret" not in str(refusal.value)


async def test_an_error_in_n_triples_names_that_syntax(saved):
    with pytest.raises(SourceError, match="Invalid N-Triples on line 2"):
        await read(saved("<urn:a> <urn:b> <urn:c> .\n<urn:a> <urn:b> c .", "catalogue.nt"))


@pytest.mark.parametrize("more", ["", "<urn:a> <urn:b> 42 ."], ids=["relative", "number"])
async def test_turtle_late_in_a_file_of_n_triples_is_forgiven(saved, more):
    start = "<urn:a> <urn:b> <urn:c> .\n" * 5000
    path = saved(f"{start}<urn:a> <http://rdfs.org/ns/void#dataDump> <a.nt> .\n{more}", "catalogue.nt")
    assert [one.url for one in await read(path)] == [path.with_name("a.nt").as_uri()]


async def test_a_newly_known_spelling_leaves_the_id_alone(saved):
    spellings = {
        "dct:format eu:SHP": (None, formats.SHAPEFILE, None, "other"),
        "dct:format eu:GMZ": (None, formats.GML, "zip", "other"),
        "dct:format eu:RDF": (None, formats.ANY_RDF, None, "rdf"),
        'dct:format eu:RDF, "RDF/XML"': (XML, None, None, "rdf"),
        'dct:format "CSV", "SHP"': (CSV, None, None, "other"),
        'dct:format "OGC:WMS-1.3.0-http-get-map"': (None, formats.WMS, None, "other"),
        'dct:format eu:WFS_SRVC; dcat:mediaType "text/xml"': (formats.XML, formats.WFS, None, "other"),
        'dcat:mediaType "application/parquet"': ("application/parquet", formats.PARQUET, None, "other"),
        'dcat:mediaType "application/zip"; dct:format "Shapefile"': (None, formats.SHAPEFILE, "zip", "other"),
        'dct:format "OGC Web Map Service"': (None, formats.WMS, None, "other"),
        'dct:format "WWW:LINK-1.0-http--link"': (None, None, None, "other"),
        "dct:format eu:REST": (None, None, None, "other"),
        "dct:format eu:FUTURE": (None, None, None, "other", "not-judged"),
    }
    text = "".join(
        f"[] dcat:distribution [ dcat:downloadURL <{n:02}>; {about} ] .\n" for n, about in enumerate(spellings)
    )
    found = await read(saved(HEAD + text))
    seen = [(one.media_type, one.format, one.compression, one.kind, *(w.code for w in one.warnings)) for one in found]
    assert dict(zip(spellings, seen, strict=True)) == spellings
    assert found[0].id == distribution_id(f"{AT}00", None, "other")


async def test_checksums_rights_descriptions_and_contacts_are_read(saved):
    text = f"""{HEAD} @prefix v: <http://www.w3.org/2006/vcard/ns#> . @prefix x: <http://spdx.org/rdf/terms#> .
        <urn:port> foaf:name "Port"; foaf:mbox <mailto:port@ships.example> .
        [] dct:publisher <urn:port>; dct:accessRights <{EU}../access-right/NON_PUBLIC>; dcat:distribution <urn:a>,
            [ dcat:downloadURL <b>; dct:accessRights "public" ] .
        <urn:a> dcat:downloadURL <a>; x:checksum [
            x:algorithm x:checksumAlgorithm_md5; x:checksumValue "{"AB" * 16}" ] .
        <urn:set> dct:publisher <urn:port>; dcat:contactPoint [ v:hasEmail <mailto:Ann@ships.example?subject=x> ],
            [ v:hasEmail "eve@ships.example\\nBcc: x@ships.example" ] .
        <urn:api> dcat:servesDataset <urn:set>; dcat:endpointURL <c>; dcat:endpointDescription <c.json> .
        [] dct:publisher <mailto:me@ships.example>; void:dataDump <d> ."""
    found, _ = await read_whole(saved(text))
    a, b, c, _ = declared = [one.declaration for one in found]
    assert (a.checksum, a.iris, a.datasets[0].publisher_iri) == ("md5:" + "ab" * 16, ("urn:a",), "urn:port")
    assert (a.restricted, b.restricted, c.description_url) == (True, False, f"{AT}c.json")
    assert [[*dict(one.addresses)] for one in found] == [
        [f"{name}@ships.example"] for name in ("port", "port", "ann", "me")
    ]
    assert "@" not in repr(declared)


async def test_statements_about_one_node_may_lie_far_apart(saved):
    count = 6000
    lines = [f"<urn:d:{n}> dcat:downloadURL <{n}> ." for n in range(count)]
    lines += [
        f'<urn:d:{n}> dcat:mediaType "text/csv" . <urn:set> dcat:distribution <urn:d:{n}> .' for n in range(count)
    ]
    path = saved(HEAD + "\n".join(lines))
    found = await read(path)
    assert (len(found), {(one.media_type, one.datasets[0].iri) for one in found}) == (count, {(CSV, "urn:set")})
    with pytest.raises(SourceError, match=r"limit of 100 distributions \(--max-distributions\)"):
        await read(path, max_distributions=100)


async def test_a_removed_temporary_folder_is_made_again(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert len(await read(saved(f"{HEAD} [] void:dataDump <a> ."))) == 1
    assert list((tmp_path / "gone").iterdir()) == []
