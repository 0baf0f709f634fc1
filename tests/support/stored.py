"""The rollup's database without a bus: events in, answers out."""

from contextlib import closing, contextmanager
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from disthealth_core.bus.log import Entry, nanoseconds
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import Page
from disthealth_rollup.store.answers import answer
from disthealth_rollup.store.database import Database
from tests.support.events import START


class Stored:
    def __init__(self, database):
        self.database, self.now, self.present = database, START, None

    def apply(self, *events):
        state = self.database.state
        for event in events:
            state.apply(Entry(state.ledger.position + 1, nanoseconds(event.time), "", encode(event)), event)
            state.unpublished.clear()
            self.now = event.time

    def json(self, query, at_s=None):
        now = self.now if at_s is None else START + timedelta(seconds=at_s)
        return encode(
            self.database.look_up(
                lambda reader: answer(reader, query, self.present or self.database.state.present(now))
            )
        )

    def ask(self, query, shape, at_s=None):
        return msgspec.json.decode(self.json(query, at_s), type=shape)

    def all(self, query, shape):
        """The items of every page. Each page must give their number as its total, if it gives one."""
        pages = [self.ask(query, Page[shape])]
        while pages[-1].next:
            pages.append(self.ask(replace(query, cursor=pages[-1].next), Page[shape]))
        items = [item for page in pages for item in page.items]
        assert {page.total for page in pages} <= {len(items), None}
        return items


@contextmanager
def stored(path=None):
    with closing(Database(path)) as database:
        yield Stored(database)
