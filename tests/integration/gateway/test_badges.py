"""What a badge says, and how it is served."""

from xml.etree import ElementTree

import pytest

from disthealth_gateway.badge import badge_of, svg_of
from tests.integration.gateway.harness import DUMP, flap, status_after
from tests.support.events import imported, probed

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


def test_the_explanation_tells_of_a_failure_during_grace():
    status = status_after(DUMP, probed(DUMP, valid=True), probed(DUMP, "server-error"))
    assert badge_of(DUMP.url, [status]).explanation.endswith("which may pass: It ended in server-error.")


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
