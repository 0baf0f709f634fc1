"""The operator's digest, from a real rollup's news."""

import asyncio
import json
import re
from datetime import UTC, datetime

import pytest

from disthealth_core.bus import names
from disthealth_core.bus.log import last_position, store
from disthealth_notifier.notices import targets
from disthealth_notifier.notices.sender import PLACES
from disthealth_notifier.notices.targets import targets_at
from tests.integration.notifier.harness import notifying
from tests.support.events import imported, withdrawn
from tests.support.waiting import soon

pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")


async def digest(bus, chat):
    """Runs a notifier for one digest, and gives what that said."""

    async def is_done():
        return [place.digested_at > began for place in (await PLACES.all(bus)).values()]

    chat.notices.clear()
    async with notifying(bus, chat, digest_interval_s=0.05):
        for _ in range(2):
            began = datetime.now(UTC)
            await soon(is_done, [True])
    return chat.titles()


async def test_mended_waits_for_a_verdict_as_deep_as_the_one_that_failed(bus, register, chat):
    register.grace_s = 0
    large, limited = await register.add("a.example", 2)
    await register.log(imported(large, valid=False))
    await register.probe([limited], "not-found")
    assert await digest(bus, chat) == []
    await register.probe([large], fingerprint="v2", valid=True)
    for _ in range(2):
        await register.probe([limited], "rate-limited")
    assert await digest(bus, chat) == []
    await register.log(imported(large, fingerprint="v2", valid=False))
    await register.probe([large], fingerprint="v3", valid=True)
    assert await digest(bus, chat) == []
    await register.log(imported(large, fingerprint="v3"))
    await register.probe([limited], "ok")
    assert await digest(bus, chat) == ["Digest: 2 no longer unusable"]


async def test_a_link_is_followed_through_its_new_urls(bus, register, chat):
    register.grace_s = 0
    links = await register.add("a.example", 200)
    await register.probe(links[:100], "not-found")
    assert await digest(bus, chat) == []
    await register.probe(links[100:103], "not-found")
    for mark in range(2):
        links, withdrawals = await register.succeed(links, mark)
        await register.log(*withdrawals)
        await register.probe([*links[1:100], *links[101:103]], "not-found")
        await register.probe([links[0], links[100], *links[103:]], "ok")
    await register.log(withdrawn(links[102]))
    assert await digest(bus, chat) == ["Digest: 1 became unusable, 1 no longer unusable, 1 withdrawn"]
    assert re.findall(r"- (\S+)", chat.notices[0]["message"]) == [links[number].url for number in (101, 0, 102)]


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
