"""What a badge says, and how it is served."""

from xml.etree import ElementTree

import pytest

from disthealth.documents import Dataset
from disthealth_gateway.badge import badge_of
from disthealth_gateway.badge_picture import svg_of
from tests.integration.gateway.harness import DUMP, flap, happen, status_after
from tests.support.events import declaration, imported, probed, registered

MARKUP = '"><script>alert(1)</script>'
# Worst first.
STATUSES = {
    "unusable: unreachable": status_after(DUMP, probed(DUMP, "not-found", message=MARKUP)),
    "unusable: invalid": status_after(DUMP, probed(DUMP), imported(DUMP, valid=False, message=MARKUP)),
    "unusable: invalid (shallow)": status_after(DUMP, probed(DUMP, valid=False)),
    "unknown: file changed": status_after(DUMP, probed(DUMP, valid=True), probed(DUMP, fingerprint="v2")),
    "unknown: not checked": status_after(DUMP),
    "reachable": status_after(DUMP, probed(DUMP)),
    "usable (shallow)": status_after(DUMP, probed(DUMP, valid=True)),
    "usable": status_after(DUMP, probed(DUMP), imported(DUMP)),
}


@pytest.mark.parametrize(("rank", "text"), list(enumerate([*STATUSES, "not monitored"])))
def test_a_badge_names_the_worst_state_in_our_own_words(rank, text):
    picture = ElementTree.fromstring(svg_of(badge_of(MARKUP, list(STATUSES.values())[rank:][::-1])))
    assert list(picture.itertext()) == [f"data: {text}", "data", text]


TABLE = declaration(media_type="text/csv", kind="other")
READ_TABLE = probed(TABLE, syntax="text/csv")


@pytest.mark.parametrize(
    ("statuses", "explanation"),
    [
        ([status_after(TABLE, READ_TABLE, imported(TABLE))], "The file can be fetched, and is valid CSV."),
        (
            [status_after(TABLE, READ_TABLE, imported(TABLE, valid=False), probed(TABLE, "not-found"))],
            "When it was last fetched, the file was not valid CSV. Broken on line 9. "
            "Recent checks failed, which may pass: It ended in not-found.",
        ),
        (
            [STATUSES["usable"], status_after(TABLE, probed(TABLE, "content-type-mismatch", message="It is Turtle."))],
            "It does not serve what the catalogue declares. It is Turtle. "
            "This URL is declared in 2 ways. The badge shows the worst, with CSV.",
        ),
        ([status_after(DUMP)], "It has not been checked yet."),
    ],
)
def test_the_explanation_speaks_of_the_format_and_the_failure_at_hand(statuses, explanation):
    assert badge_of(DUMP.url, statuses).explanation == explanation


async def test_a_dataset_has_a_badge_in_each_form(bus, client):
    good, bad = (declaration(f"http://127.0.0.1/{n}", datasets=(Dataset(iri="urn:maps"),)) for n in range(2))
    await happen(bus, registered(good), registered(bad), probed(good, valid=True), probed(bad, "not-found"))
    assert "data: partly usable" in (await client.get("/badge.svg?dataset=urn:maps")).text
    assert (await client.get("/badge.json?dataset=urn:other")).json()["message"] == "not monitored"
    asked = {"dataset": ["urn:maps"], "url": [good.url]}
    batch = (await client.get("/api/badges", params=asked)).json()
    assert [one["label"] for one in batch["items"]] == ["usable", "partly"]
    assert batch["items"][1]["explanation"] == "This dataset has 2 distributions: 1 usable, 1 unusable."
    assert (await client.post("/api/badges", json=asked)).json() == batch


async def test_an_image_is_sent_again_only_when_it_changed(bus, client):
    async def get(known=""):
        return await client.get("/badge.svg", params={"url": DUMP.url, "v": 2}, headers={"If-None-Match": known})

    await flap(bus, 1)
    first = await get()
    assert (first.headers["content-type"], first.headers["cache-control"]) == ("image/svg+xml", "no-cache")
    assert (await get(f'"other", W/{first.headers["etag"]}')).status_code == 304
    await flap(bus, 1, start=1)
    assert "unusable" in (await get(first.headers["etag"])).text


async def test_the_shields_form_and_a_batch(bus, client):
    await flap(bus, 1)
    shield = (await client.get("/badge.json", params={"url": DUMP.url})).json()
    assert shield == {"schemaVersion": 1, "label": "data", "message": "usable (shallow)", "color": "1e7145"}
    batch = (await client.get("/api/badges", params={"url": ["x", "HTTP://me:pw@127.0.0.1/dump#part"]})).json()
    assert [(one["url"], one["label"]) for one in batch["items"]] == [("x", "unmonitored"), (DUMP.url, "usable")]
