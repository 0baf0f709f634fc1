"""The operator's digest, from a real rollup's news."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from disthealth_core.bus import names
from disthealth_core.bus.log import last_position, store
from disthealth_notifier.notices import targets
from disthealth_notifier.notices.targets import targets_at
from tests.integration.notifier.harness import notifying
from tests.support.waiting import soon

pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")


async def test_a_place_that_release_1_1_0_stored_loses_and_repeats_nothing(bus, register, chat):
    register.grace_s = 0
    links = await register.add("a.example", 2)
    await register.probe(links[:1], "not-found")
    await soon(lambda: last_position(bus, names.CHANGES), 3)
    await register.probe(links[1:], "not-found")
    place = {"incident": 0, "change": 3, "digestedAt": datetime.now(UTC).isoformat()}
    await store(bus, f"$KV.DISTHEALTH.notice-place.{targets_at([chat.target])[0].key}", json.dumps(place).encode())
    async with notifying(bus, chat, digest_interval_s=0.1):
        await soon(chat.titles, ["Digest: 1 became unusable"])
    assert links[1].url in chat.notices[0]["message"]


async def test_the_news_of_a_digest_that_was_given_up_is_in_the_next(bus, register, chat, monkeypatch, caplog):
    monkeypatch.setattr(targets, "MOST_TRIES", 2)
    register.grace_s, chat.is_down = 0, True
    links = await register.add("a.example", 2)
    async with notifying(bus, chat, digest_interval_s=0.1):
        await register.probe(links[:1], "not-found")
        await soon(lambda: "is given up" in caplog.text)
        chat.is_down = False
        await soon(chat.titles, ["Digest: 1 became unusable"])
        await asyncio.sleep(0.3)
    assert len(chat.notices) == 1
