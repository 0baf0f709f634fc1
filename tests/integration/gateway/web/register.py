"""A small register for the page to show, and what else the browser tests have in common."""

from datetime import UTC, datetime

from disthealth.documents import Dataset
from disthealth_core.bus import names
from disthealth_core.bus.log import store
from disthealth_core.messages.events import encode
from disthealth_core.messages.incidents import Incident, IncidentEvent
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records.sources import READINGS, add_source
from tests.integration.gateway.harness import happen
from tests.support.events import declaration, probed, registered

NOW = datetime.now(UTC)
PHONE = {"width": 360, "height": 740}


def dump(number, host="127.0.0.1", publisher="Museum", iri=None, **fields):
    dataset = Dataset(iri=f"urn:set:{number}", title=f"Maps {number:03}", publisher=publisher, publisher_iri=iri)
    return declaration(f"http://{host}/{number:03}", **{"datasets": (dataset,), **fields})


async def usable(bus, *declared):
    await happen(bus, *map(registered, declared), *(probed(one, valid=True) for one in declared))


async def announce(bus, **fields):
    incident = Incident(**{"id": "1", "kind": "host", "message": "Down.", "opened_at": NOW, **fields})
    event = IncidentEvent(id="1", subject="1", time=NOW, type="disthealth.incident.opened.v1", data=incident)
    await store(bus, f"{names.INCIDENT}.opened.1", encode(event))


async def unreadable_catalogue(bus):
    source = Source(location="/catalog.ttl")
    await add_source(bus, source)
    await READINGS.put(bus, source.key, Reading(location=source.location, read_at=NOW, error="Cannot read it."))


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title))


def focused(page):
    return page.locator(":focus")
