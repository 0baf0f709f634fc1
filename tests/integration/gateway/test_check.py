"""The validator's route, with a small checker in place of the strict path."""

import asyncio
import json
import re
from contextlib import ExitStack

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.errors import SourceError
from disthealth_core.messages.sources import Source
from disthealth_gateway.admission import AT_ONCE, IN_ALL, PER_CLIENT, Admission
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.routes import check as route
from tests.integration.gateway.harness import BEARER, DUMP, refusal, serving, status_after
from tests.support.events import probed
from tests.support.waiting import soon

GOOD, GONE = status_after(DUMP, probed(DUMP, valid=True)), status_after(DUMP, probed(DUMP, "not-found"))


class Checker:
    """Gives its second result only when it may go on."""

    def __init__(self, total=2):
        self.total, self.given, self.closed, self.go_on = total, [], 0, asyncio.Event()

    async def __call__(self, subject, deep, has_token):
        self.given.append(subject)
        self.deep = deep
        try:
            if subject == b"nonsense":
                raise SourceError("The description has a syntax error on line 1.")
            yield [GOOD.url] * self.total
            yield GOOD
            await self.go_on.wait()
            yield GONE
        finally:
            self.closed += 1


async def test_results_are_sent_as_they_come(bus):
    checker, seen = Checker(), []
    async with (
        serving(bus, check=checker) as client,
        client.stream("POST", "/api/check", content=b"<a> <b> <c> .", headers=BEARER) as answer,
    ):
        async for line in answer.aiter_lines():
            seen.append(json.loads(line))
            if len(seen) == 2:
                checker.go_on.set()
    assert [line["type"] for line in seen] == ["started", "result", "result", "finished"]
    assert (seen[0]["total"], seen[0]["urls"], seen[2]["status"]["problem"]) == (2, [GOOD.url] * 2, "not-found")
    assert seen[3]["summary"]["states"] == {"usable": 1, "unusable": 1, "unknown": 0}


async def test_a_url_is_a_source_and_any_other_json_a_description(bus, site):
    checker, description = Checker(), b'{"@type": "Dataset", "url": "https://example.org/"}'
    checker.go_on.set()
    async with serving(bus, check=checker, public_check=True) as client:
        assert "without the token" in (await client.post("/api/check", json={"url": site.url})).json()["detail"]
        await client.post("/api/check", json={"url": site.url}, headers=BEARER)
        await client.post("/api/check", content=description)
        assert refusal(await client.post("/api/check", json={"url": "/etc/hostname"})) == 422
        assert refusal(await client.post("/api/check", content=b" \n")) == 422
        assert checker.given == [Source(location=site.url), description]
        unreadable = await client.post("/api/check", content=b"nonsense")
        assert (refusal(unreadable), unreadable.json()["line"]) == (422, 1)


async def test_the_last_line_counts_what_was_skipped_warned_of_or_seen_in_part(bus):
    async def check(subject, deep, has_token):
        warned = replace(GOOD, warnings=(Notice(code="untidy", message="Rows are ragged."),))
        for result in (
            [GOOD.url] * 4,
            GOOD,
            warned,
            GONE,
            status_after(DUMP, probed(DUMP, "rate-limited")),
            *warned.warnings,
        ):
            yield result

    async with serving(bus, check=check) as client:
        last = json.loads((await client.post("/api/check", content=b"x", headers=BEARER)).text.splitlines()[-1])
    assert (last["skipped"], last["warnings"], last["shallow"]) == (1, 1, 2)
    assert last["notices"] == [{"code": "untidy", "message": "Rows are ragged."}]


async def test_whole_files_are_checked_only_for_the_token_and_a_wrong_token_is_told_from_none(bus):
    checker, found = Checker(), []
    checker.go_on.set()
    async with serving(bus, check=checker, public_check=True) as client:
        for headers in ({}, {"Authorization": "Bearer mistyped"}, BEARER):
            about = (await client.get("/api/about", headers=headers)).json()
            answers = [await client.post(f"/api/check?deep={deep}", content=b"x", headers=headers) for deep in (0, 1)]
            found.append((about["token"], about["check"]["deep"], *(answer.status_code for answer in answers)))
    assert found == [("none", False, 200, 401), ("wrong", False, 401, 401), ("valid", True, 200, 200)]
    assert (about["publicCheck"], checker.deep) == (True, True)


async def test_a_slow_check_shows_that_it_is_alive_when_asked_to(bus, monkeypatch):
    monkeypatch.setattr(route, "HEARTBEAT_S", 0.02)
    checker, seen = Checker(), []
    async with (
        serving(bus, check=checker) as client,
        client.stream("POST", "/api/check?heartbeat=true", content=b"x", headers=BEARER) as answer,
    ):
        async for line in answer.aiter_lines():
            seen.append(json.loads(line)["type"])
            if seen[-1] == "waiting":
                checker.go_on.set()
    assert [kind for kind in seen if kind != "waiting"] == ["started", "result", "result", "finished"]


async def test_a_slow_description_keeps_the_connection_alive_and_its_error_keeps_its_line(bus, monkeypatch):
    monkeypatch.setattr(route, "HEARTBEAT_S", 0.02)
    has_arrived, seen = asyncio.Event(), []

    async def check(subject, deep, has_token):
        await has_arrived.wait()
        raise SourceError("The description has a syntax error on line 7.")
        yield

    async with (
        serving(bus, check=check) as client,
        client.stream("POST", "/api/check?heartbeat=true", content=b"x", headers=BEARER) as answer,
    ):
        async for line in answer.aiter_lines():
            seen.append(json.loads(line))
            has_arrived.set()
    assert seen[0] == {"type": "waiting"}
    assert (seen[-1]["type"], seen[-1]["problem"]["status"], seen[-1]["line"]) == ("stopped", 422, 7)


async def test_the_work_stops_when_the_client_leaves(bus):
    checker = Checker()
    async with serving(bus, check=checker) as client:
        async with client.stream("POST", "/api/check", content=b"x", headers=BEARER):
            assert checker.closed == 0
        await soon(lambda: checker.closed, 1)


async def test_a_check_that_takes_too_long_says_so_in_its_last_line(bus, monkeypatch):
    monkeypatch.setattr(route, "PUBLIC", replace(route.PUBLIC, seconds=0.1))
    async with serving(bus, check=Checker(), public_check=True) as client:
        lines = (await client.post("/api/check", content=b"x")).text.splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["started", "result", "stopped"]
    assert "The access token lifts this limit to 3,600 s." in lines[-1]


async def test_the_public_is_limited_in_size_and_rate_and_the_token_is_not(bus):
    checker, large = Checker(total=101), b"x" * 1_000_001
    checker.go_on.set()
    async with serving(bus, check=checker, public_check=True) as client:
        answers = [await client.post("/api/check", content=body) for body in [large] + [b"x"] * (PER_CLIENT + 1)]
        assert [refusal(answer) for answer in answers] == [413] * (1 + PER_CLIENT) + [429]
        assert [answer.text for answer in answers if not re.search("token.* lifts this limit", answer.text)] == []
        assert 0 < int(answers[-1].headers["retry-after"]) <= 60
        assert (await client.post("/api/check", content=large, headers=BEARER)).status_code == 200
        over_every_limit = await client.post("/api/check", content=large * 10, headers=BEARER)
        assert (refusal(over_every_limit), "token" in over_every_limit.text) == (413, False)


def admitted(admission, client, now):
    try:
        with admission.of(client, now):
            return True
    except ProblemError:
        return False


def test_admission_counts_each_address_and_all_together_for_a_minute():
    admission = Admission()
    assert sum(admitted(admission, "one", 0) for _ in range(100)) == PER_CLIENT
    assert sum(admitted(admission, f"other {n}", 30) for n in range(100)) == IN_ALL - PER_CLIENT
    assert [admitted(admission, "one", now) for now in (59, 60)] == [False, True]


def test_only_a_few_public_checks_run_at_once():
    admission = Admission()
    with ExitStack() as running:
        for number in range(AT_ONCE):
            running.enter_context(admission.of(str(number), 0))
        assert not admitted(admission, "next", 0)
    assert admitted(admission, "next", 0)
