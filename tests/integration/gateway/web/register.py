"""A small register for the page to show."""

from disthealth.documents import Dataset
from tests.integration.gateway.harness import happen
from tests.support.events import declaration, probed, registered

PHONE = {"width": 360, "height": 740}


def dump(number, host="127.0.0.1", publisher="Museum", iri=None, **fields):
    dataset = Dataset(iri=f"urn:set:{number}", title=f"Maps {number:03}", publisher=publisher, publisher_iri=iri)
    return declaration(f"http://{host}/{number:03}", **{"datasets": (dataset,), **fields})


async def usable(bus, *declared):
    await happen(bus, *map(registered, declared), *(probed(one, valid=True) for one in declared))


def focused(page):
    return page.locator(":focus")
