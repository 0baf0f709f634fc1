"""Notices through Apprise, to loopback servers that stand in for chat services."""

import json
import re

import pytest

from disthealth_notifier.notices import targets
from disthealth_notifier.notices.targets import OperatorNotice, targets_at
from tests.support.site import Page

pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")

HOSTILE = (
    "@channel <!channel> <@U1> @**all** [log in](https://evil.example) <https://evil.example|log in> <b>bold</b> "
    "<at>Ann</at> &#64;here `code` _slanted_ http://h/[x](http://evil.example)/@here"
)
LONG = OperatorNotice("Digest", "\n".join(f"line{number:04}" for number in range(1000)))


def target_at(site, url):
    (target,) = targets_at([url.format(f"127.0.0.1:{site.server_port}")])
    # Apprise waits a second between the requests to most services.
    target._service.request_rate_per_sec = 0
    return target


def texts_in(value):
    if isinstance(value, dict | list):
        return [text for one in (value.values() if isinstance(value, dict) else value) for text in texts_in(one)]
    return [value] if isinstance(value, str) else []


class Mattermost:
    """`refuses` is asked about each post."""

    def __init__(self, site, refuses, channels="good"):
        self.taken, self.refused, self.refuses = [], 0, refuses
        site.pages["*"] = self._answer
        self.target = target_at(site, f"mmost://{{}}/token?channels={channels}")

    def _answer(self, asked):
        post = json.loads(asked.body)
        if self.refuses(post):
            self.refused += 1
            return Page(status=400)
        self.taken.append((post["channel"], post["text"]))
        return Page()

    def titles(self):
        return [(channel, text.splitlines()[0]) for channel, text in self.taken]


@pytest.mark.parametrize(
    "url",
    [
        "mmost://{}/token",
        "json://{}/?format=text",
        "json://{}/?format=markdown",
        "json://{}/?format=html",
        "rocket://a1b2/c3d4@{}/?mode=webhook",
        "gotify://{}/token?format=markdown",
    ],
)
async def test_strangers_text_stays_text_in_every_format(site, url):
    site.pages["*"] = Page(b"{}", "application/json")
    assert await target_at(site, url).send(OperatorNotice(HOSTILE[:60], HOSTILE)) is None
    sent = " ".join(texts_in(json.loads(site.asked[0].body))).replace("\\", "")
    assert re.findall(r"[@<`*]|\]\(|&(?:amp;)?#64|\b_s", sent) == []
    assert ("channel" in sent, "slanted" in sent) == (True, True)


async def test_a_long_notice_is_split_and_a_retry_repeats_no_piece(site):
    chat = Mattermost(site, lambda post: "line0999" in post["text"] and chat.refused < 5)
    assert await chat.target.deliver(LONG)
    assert [len(text) <= 4000 for _, text in chat.taken] == [True] * 3
    assert re.findall(r"line\d+", "".join(text for _, text in chat.taken)) == LONG.body.split()


@pytest.mark.parametrize(("first", "pieces"), [(OperatorNotice("First", "Short."), 1), (LONG, 3)])
async def test_a_bad_recipient_repeats_nothing_for_the_others_and_soon_delays_nothing(site, caplog, first, pieces):
    chat = Mattermost(site, lambda post: post["channel"] == "bad", "bad,good,other")
    assert await chat.target.deliver(first)
    assert (len(chat.taken), len(set(chat.taken)), chat.refused) == (2 * pieces, 2 * pieces, 4 * pieces)
    assert await chat.target.deliver(OperatorNotice("Second", "Short."))
    assert (chat.titles()[-2:], chat.refused) == ([("good", "Second"), ("other", "Second")], 4 * pieces + 1)
    assert "for some of its recipients only" in caplog.text


async def test_a_recipient_that_fails_once_gets_the_notice_and_the_others_no_second(site):
    chat = Mattermost(site, lambda post: post["channel"] == "slow" and not chat.refused, "good,slow")
    assert await chat.target.deliver(OperatorNotice("Down", "Short."))
    assert chat.titles() == [("good", "Down"), ("slow", "Down")]


@pytest.mark.parametrize("refusals", [5, 21])
async def test_a_service_that_is_down_for_a_while_loses_nothing(site, refusals):
    chat = Mattermost(site, lambda _: chat.refused < refusals)
    assert await chat.target.deliver(OperatorNotice("Down", "Short."))
    assert chat.titles() == [("good", "Down")]


async def test_a_notice_that_a_working_service_refuses_is_owned_up_to_and_given_up(site):
    chat = Mattermost(site, lambda post: "casino" in post["text"])
    assert await chat.target.deliver(OperatorNotice("Down", "casino.example"))
    assert (chat.titles(), chat.refused) == ([("good", "A notice was refused")], 7)


async def test_even_a_dead_service_is_not_tried_for_ever(site, monkeypatch):
    monkeypatch.setattr(targets, "MOST_TRIES", 3)
    chat = Mattermost(site, lambda _: True)
    assert (await chat.target.deliver(OperatorNotice("Down", "Short.")), chat.refused) == (False, 3)
