"""The catalog service's decisions, and the spellings that names and ids rest on."""

from datetime import UTC, datetime
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from disthealth.documents import Dataset
from disthealth_catalog.details import days_in
from disthealth_catalog.iris import lacks_scheme, parameters_of, with_parameters
from disthealth_catalog.loading import wait_before_retry
from disthealth_catalog.service import rest_s
from disthealth_catalog.sources.syntax_errors import mended
from disthealth_catalog.withdrawals import losses_after, replacements
from disthealth_core import formats
from disthealth_core.formats import identity
from disthealth_core.http.failures import failed_status
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.urls import split_login, url_key
from tests.support.events import declaration

NOW = datetime(2026, 1, 5, tzinfo=UTC)


def ids(start, stop):
    return [sha256(str(n).encode()).hexdigest()[:20] for n in range(start, stop)]


@pytest.mark.parametrize(
    ("logged", "missing", "agreeing"),
    [
        (30, [(0, 19)], [None]),
        (100, [(0, 20)], [None]),
        (99, [(0, 20)] * 3, [1, 2, None]),
        (100, [(0, 50), (0, 0), (0, 50)], [1, None, 1]),
        (100, [(0, 50), (0, 50), (25, 75), (25, 75), (25, 75)], [1, 2, 1, 2, None]),
        (50_000, [(0, 20_000), (0, 20_030), (0, 20_070)], [1, 2, None]),
    ],
)
def test_a_shrunken_source_is_believed_at_the_third_reading_that_agrees(logged, missing, agreeing):
    shrinkage, seen = None, []
    for span in missing:
        shrinkage = losses_after(shrinkage, logged, ids(*span), NOW)
        seen.append(shrinkage and shrinkage.readings)
    assert seen == agreeing


def test_what_a_shrunken_source_adds_does_not_make_its_loss_smaller():
    first = losses_after(None, 100, ids(0, 21), NOW)
    assert losses_after(first, 121, ids(0, 21), NOW).readings == 2


@pytest.mark.parametrize(
    ("error", "elapsed_s", "wait_s"), [(None, 400, 2000), (None, -9e9, 2400), (None, 9e9, 24), ("Gone.", 0, 100)]
)
def test_the_rest_between_readings_survives_any_clock(error, elapsed_s, wait_s):
    assert rest_s(2400, Reading(location="a", error=error), elapsed_s) == wait_s


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("?api_key=a", ""),
        ("?q=1&apiKey=a&access_token=b&X-Amz-Signature=c&client%5Fsecret=d&rows=2", "?q=1&rows=2"),
        ("?resumptionToken=a&datasetKey=b&keyword=c&token=", "?resumptionToken=a&datasetKey=b&keyword=c&token="),
    ],
)
def test_a_source_is_named_without_its_keys(query, shown):
    source = Source.at_url(f"https://ships.example/c{query}")
    assert source.location == f"https://ships.example/c{shown}"
    assert (source.keyed_url or source.location) == f"https://ships.example/c{query}"


def test_the_spellings_that_ids_rest_on_are_those_of_the_first_release():
    assert sha256(repr(sorted(identity._KNOWN.items())).encode()).hexdigest()[:16] == "766e893a50f7905c"


def test_each_spelling_of_the_first_release_keeps_its_meaning():
    assert {name: formats.format_named(name) for name in identity._KNOWN} == identity._KNOWN


def test_urls_that_make_one_request_have_one_key():
    assert url_key("http://bücher.example:80/café") == url_key("http://xn--bcher-kva.example/caf%c3%a9")


@given(st.text(st.characters(codec="utf-8")))
def test_a_paging_parameter_comes_back_as_it_was_set(token):
    url = with_parameters("http://a/?x=1+2&TOKEN=old", {"token": token})
    assert (url.startswith("http://a/?x=1+2&token="), parameters_of(url)["token"]) == (True, token)


@given(st.lists(st.sampled_from([rb"\uD83D", rb"\uDE00", rb"\\", b"URL <>", b"a"]), max_size=8), st.integers(0, 60))
def test_errors_are_mended_the_same_wherever_a_chunk_ends(parts, cut):
    text = b"first\n" + b"".join(parts) + b"\n"
    assert b"".join(mended(iter([text[: 6 + cut], text[6 + cut :]]))) == b"".join(mended(iter([text])))


@pytest.mark.parametrize(
    ("spelling", "days"),
    [
        ("http://publications.europa.eu/resource/authority/frequency/DAILY", 1),
        ("http://publications.europa.eu/resource/authority/frequency/ANNUAL_2", 183),
        ("http://purl.org/cld/freq/threeTimesAMonth", 10),
        ("http://inspire.ec.europa.eu/metadata-codelist/MaintenanceFrequency/fortnightly", 14),
        (" Semi-annually ", 183),
        ("R/P1Y", 365),
        ("R/P0.5M", 15),
        ("R/2026-01-05/P2W", 14),
        ("P1DT12H", 1.5),
        *((one, None) for one in ("irregular", "IRREG", "NEVER", "UNKNOWN", "CONT", "R/PT1S", "P", "P0D", "")),
    ],
)
def test_a_frequency_is_a_number_of_days_or_promises_nothing(spelling, days):
    assert days_in(spelling) == days


def test_a_reading_that_the_public_asked_for_does_not_hasten_a_withdrawal():
    losses = losses_after(None, 100, ids(0, 50), NOW)
    for _ in range(5):
        losses = losses_after(losses, 100, ids(0, 50), NOW, counts=False)
    assert losses.readings == 1


def at(path, dataset="urn:d", iri=None, **fields):
    datasets = (Dataset(iri=dataset),) if dataset else ()
    return declaration(f"http://ships.example/{path}", datasets=datasets, iris=(iri,) if iri else (), **fields)


@pytest.mark.parametrize("few_arrived", [False, True])
@pytest.mark.parametrize(
    ("missing", "arrived", "pairs", "replaced"),
    [
        ([at("a", iri="urn:1")], [at("b", "urn:e", "urn:1", media_type="text/csv"), at("c")], {0: 0}, 1),
        ([at("a")], [at("b"), at("c", "urn:e"), at("d", media_type="text/csv"), at("e", landing=True)], {0: 0}, 1),
        (
            [at("a?n=1&Expires=1", None), at("a?n=2&sig=1")],
            [at("a?n=2&sig=2"), at("a?n=1&Expires=2", None)],
            {0: 1, 1: 0},
            2,
        ),
        ([at("old/a"), at("old/b")], [at("new/b"), at("new/a")], {0: 1, 1: 0}, 2),
        ([at("a", iri="urn:1", title="Ships")], [at("b", iri="urn:2", title="Ships")], {0: 0}, 1),
        ([at("a", iri="http://ships.example/a")], [at("b", iri="http://x/.well-known/genid/2")], {0: 0}, 1),
        ([replace(at("a", media_type=None), url="urn:disthealth:no-url:1")], [at("b")], {0: 0}, 1),
        ([at("a"), at("b")], [at("c"), at("d")], {}, 2),
        ([at("a"), at("b")], [at("c")], {}, 0),
        ([at("a", iri="urn:1")], [at("b", iri="urn:2")], {}, 1),
        ([at("a", iri="urn:1")], [at("a", iri="urn:1", media_type="text/csv")], {}, 1),
        ([at("a")], [at("b", "urn:e")], {}, 0),
    ],
)
def test_a_successor_is_found_by_iri_or_place_and_never_guessed(missing, arrived, pairs, replaced, few_arrived):
    found = replacements(lambda: missing, lambda: arrived, {}, few_arrived=few_arrived)
    assert found.successors == {missing[old].id: arrived[new].id for old, new in pairs.items()}
    assert len(found.replaced) == replaced


@given(st.permutations(range(8)))
def test_successors_do_not_depend_on_the_order_of_the_catalogue(order):
    missing, arrived = ([at(f"{n % 4}?n={n}&Expires={day}") for n in range(8)] for day in (1, 2))
    found = replacements(lambda: missing, lambda: [arrived[n] for n in order], {}, few_arrived=False)
    assert found.successors == {old.id: new.id for old, new in zip(missing, arrived, strict=True)}


@pytest.mark.parametrize(
    ("status", "after_s", "tries", "role", "wait_s"),
    [
        (502, None, 3, "page", 4),
        (502, None, 4, "page", None),
        (429, None, 1, "page", 1),
        (503, 60, 1, "page", 60),
        (429, 301, 1, "page", None),
        (500, None, 1, "dataset", None),
    ],
)
def test_a_failed_page_is_waited_for_within_bounds(status, after_s, tries, role, wait_s):
    failure = failed_status(status, {"retry-after": str(after_s)})
    assert wait_before_retry(failure, tries, role) == wait_s


def test_a_url_without_its_scheme_is_told_from_a_file():
    urls = ["ships.example", "ships.example/c.ttl?a=1", "127.0.0.1:8080/c", "localhost:80", "//data.gov.be/c"]
    assert list(filter(lacks_scheme, [*urls, "c.ttl", "c.nt.gz", "data/c.ttl", "./a.b/c", "https://a.example"])) == urls


@given(st.text("aZ09:/.@#?%-_ é[", max_size=12))
def test_a_plain_url_is_left_as_the_full_rules_would_leave_it(rest):
    assert split_login(f"http://{rest}") == split_login(f"HTTP://{rest}")
