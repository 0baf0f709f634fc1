"""What is read of datasets: titles in their languages, publishers, frequency, categories, and CKAN's own fields."""

import json
from datetime import UTC, datetime

import pytest

from disthealth_catalog.settings import SourceLimits
from disthealth_cli.api import check_async
from disthealth_core import formats
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.urls import distribution_id
from tests.support.catalogues import AT, read, read_whole
from tests.support.samples import CSV, PREFIXES

HEAD = f"{PREFIXES} @base <{AT}> . @prefix ap: <http://data.europa.eu/r5r/> .\n"
TITLES = f"""{HEAD} <urn:d> dct:title "Trees"@en-t-nl, "Bomen"@nl, "Arbres"@fr-t-nl;
    dct:publisher "Stad"@nl, "Ville"@fr;
    dcat:distribution [ dcat:downloadURL <a>; dcat:accessURL <page>; dct:title "Lijst"@nl-BE, "Liste"@fr-t-nl ] ."""


def package(*resources, **fields):
    return json.dumps({"success": True, "result": {"id": "p", "resources": list(resources), **fields}})


@pytest.mark.parametrize(
    ("language", "shown", "others"),
    [
        (None, ("Bomen", "Lijst", "Ville"), ("Liste", "Trees", "Arbres")),
        ("fr,nl", ("Arbres", "Liste", "Ville"), ("Lijst", "Bomen", "Trees")),
        ("de, NL", ("Bomen", "Lijst", "Stad"), ("Liste", "Trees", "Arbres")),
    ],
)
async def test_an_original_title_beats_a_translation_unless_that_is_asked_for(saved, language, shown, others):
    file, page = await read(saved(TITLES), language=language)
    (dataset,) = file.datasets
    assert ((dataset.title, file.title, dataset.publisher), file.other_titles) == (shown, others)
    assert (page.title, page.other_titles) == (None, others[1:])


def test_a_language_must_be_a_tag():
    with pytest.raises(ValueError, match="such as nl,fr"):
        SourceLimits(language="Dutch")


async def test_a_dataset_belongs_to_each_of_its_publishers(saved):
    text = f"""{HEAD} <urn:port> foaf:name "Port"; foaf:mbox <mailto:port@ships.example> .
        <urn:a> dct:publisher <urn:port>, "Port", [ foaf:name "City"; foaf:mbox "city@ships.example" ];
            void:dataDump <a> .
        <urn:b> dct:publisher "Port"; void:dataDump <b> .
        <urn:c> dct:creator "Bo", "Ann"; void:dataDump <c> ."""
    found, _ = await read_whole(saved(text))
    publishers = [[(one.publisher, one.publisher_iri) for one in each.declaration.datasets] for each in found]
    assert publishers == [[("City", None), ("Port", "urn:port")], [("Port", None)], [("Ann", None)]]
    city, port = map(dataset_tag, found[0].declaration.datasets)
    assert found[0].addresses == (("city@ships.example", city), ("port@ships.example", port))


async def test_frequency_date_and_categories_are_read_from_each_kind_of_source(saved):
    turtle = f"""{HEAD} <urn:a> dct:accrualPeriodicity [ rdfs:label "weekly" ]; dct:modified "2026-01-05";
        ap:hvdCategory <urn:maps>; dcat:distribution [ dcat:downloadURL <a> ],
            [ dcat:downloadURL <b>; ap:hvdCategory <urn:sea> ] ."""
    dataset = {"modified": "2026-01-05", "accrualPeriodicity": "R/P1W", "distribution": [{"downloadURL": f"{AT}c"}]}
    context = {"@context": "https://project-open-data.cio.gov/v1.1/schema/catalog.jsonld"}
    extras = [{"key": "frequency", "value": "weekly"}, {"key": "hvd_category", "value": '["urn:maps"]'}]
    ckan = package({"url": f"{AT}d", "hvd_category": ["urn:sea"]}, extras=extras, metadata_modified="2026-01-05T00:00")
    texts = (turtle, json.dumps(context | {"dataset": [dataset]}), ckan)
    found = await read(*(saved(text, str(number)) for number, text in enumerate(texts)))
    assert {(one.datasets[0].frequency_days, one.dataset_modified) for one in found} == {
        (7, datetime(2026, 1, 5, tzinfo=UTC))
    }
    both = ("urn:maps", "urn:sea")
    assert [one.datasets[0].hvd_categories for one in found] == [both, both, (), both]


async def test_the_format_in_ckan_beats_its_mimetype_and_leaves_the_id_alone(saved):
    cases = [
        ({"format": "XLSX", "mimetype": CSV}, CSV, formats.WORKBOOK),
        ({"format": "API", "mimetype": CSV}, CSV, CSV),
        ({"format": "ZIP", "mimetype": formats.PDF}, formats.PDF, formats.BINARY),
        ({"format": "JSON", "mimetype": formats.GEOJSON}, formats.GEOJSON, formats.GEOJSON),
        ({"format": "RDF", "mimetype": formats.TURTLE}, formats.TURTLE, formats.TURTLE),
        ({"format": "JSON", "url_type": "datastore"}, formats.JSON, CSV),
        ({"url": f"{AT}6/datastore/dump/r?format=json"}, None, formats.JSON),
    ]
    found = await read(saved(package(*({"url": f"{AT}{n}", **case[0]} for n, case in enumerate(cases)))))
    assert [(one.media_type, one.declared_type) for one in found] == [case[1:] for case in cases]
    assert found[0].id == distribution_id(f"{AT}0", CSV, "other")


async def test_the_fields_of_ckanext_dcat_and_of_translations_are_read(saved):
    resource = {"url": f"{AT}page", "download_url": f"{AT}a", "format": "CSV", "name": "Lijst"}
    titles = {"title": "Bomen", "title_translated": {"en": "Trees", "nl": "Bomen"}}
    path = saved(package(resource, contact=[{"email": "ann@ships.example"}], author_email="bo@ships.example", **titles))
    (file, page), _ = await read_whole(path)
    assert (file.declaration.media_type, page.declaration.landing, file.addresses[0][0]) == (
        CSV,
        True,
        "ann@ships.example",
    )
    assert (file.declaration.datasets[0].title, file.declaration.other_titles) == ("Bomen", ("Trees",))
    assert (await read(path, language="en"))[0].datasets[0].title == "Trees"


async def test_a_redacted_url_is_no_dead_link(saved):
    mark = "[[REDACTED-EX B3]]"
    each = ([{"downloadURL": mark, "mediaType": mark}], [{"accessURL": f"{AT}{mark}a[[/REDACTED]]"}], mark)
    path = saved(json.dumps({"dataset": [{"title": str(n), "distribution": one} for n, one in enumerate(each)]}))
    found = (await check_async(path)).distributions
    assert [(one.label, [warning.code for warning in one.warnings]) for one in found] == [
        ("unchecked", ["redacted"])
    ] * 3


async def test_a_mistyped_media_type_keeps_its_id_and_holds_the_file_to_nothing(saved):
    meant = {"text/cvs": CSV, "text/xlsx": formats.WORKBOOK, "application/jsno": formats.JSON}
    believed = ("application/cbor", "image/jpx", "application/vnd.shx", "audio/mp4")
    lines = (f'[] dcat:distribution [ dcat:downloadURL <a>; dcat:mediaType "{one}" ] .' for one in (*meant, *believed))
    found = {one.media_type: one for one in await read(saved(HEAD + "\n".join(lines)))}
    assert {name: (found[name].declared_type, found[name].warnings[0].message) for name in meant} == {
        name: (None, f"The declared format '{name}' is not known. Did you mean {right}?")
        for name, right in meant.items()
    }
    assert [(found[name].declared_type, found[name].warnings) for name in believed] == [(name, ()) for name in believed]
