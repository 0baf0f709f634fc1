"""A log that looks like a register's, written straight into a broker, with the changes that the fold gives."""

from collections.abc import Iterator

from disthealth.documents import Dataset
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.log import store
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import Event, encode
from disthealth_core.settings import Address
from disthealth_rollup.fold.ledger import Ledger
from tests.support.events import declaration, probed, registered


def url_of(number: int) -> str:
    return f"https://data{number % 1000}.example.org/files/collection/{number}/dump.nt"


def fingerprint_of(number: int) -> str:
    return f"2026-01-05T10:00:00.000Z|{100_000 + number}"


async def fill(url: str, size: int, rounds: int = 1) -> int:
    """Each distribution is registered, and probed `rounds` times. One in 50 is a dead link. Gives the events' count."""
    ledger = Ledger()
    async with connected(Address(url=url), patience_s=10) as bus:
        await streams.declare(bus)
        for position, event in enumerate(_events(size, rounds), 1):
            # Now and then an acknowledgement is awaited, so that the broker's queue stays short.
            send = store if position % 2000 == 0 else _send
            await send(bus, names.event_subject(event), encode(event))
            for change in ledger.apply(position, event):
                await send(bus, names.published_subject(change), encode(change))
        await bus.nats.flush(60)
    return ledger.position


async def _send(bus: Bus, subject: str, payload: bytes) -> None:
    await bus.nats.publish(subject, payload)


def _events(size: int, rounds: int) -> Iterator[Event]:
    for number in range(size):
        yield registered(_declared(number))
    for round_number in range(rounds):
        for number in range(size):
            job, first = f"{round_number:06}{number:016}", True if round_number == 0 else None
            if number % 50 == 49:
                yield probed(_declared(number), "not-found", status_code=404, job=job)
            else:
                etag = f'"695b8ba0-{number:x}"'
                yield probed(_declared(number), fingerprint=fingerprint_of(number), valid=first, etag=etag, job=job)


def _declared(number: int) -> Declaration:
    group = number * 10 // 66
    dataset = Dataset(
        iri=f"https://example.org/dataset/{group}",
        title=f"Maps and prints, part {group}",
        publisher=f"Museum {group % 500}",
    )
    return declaration(url_of(number), datasets=(dataset,))
