"""Limits, pauses, pace and robots.txt, for the host that really answers and whoever asks."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise

import pytest

from disthealth_core.http import robots
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.samples import sampling
from disthealth_core.http.web import Web
from disthealth_core.messages.declarations import Declaration
from disthealth_core.settings import WebSettings
from disthealth_probe.probe import probe
from tests.support.samples import NT, SMALL, checked, description, gist
from tests.support.site import Page, Site, redirect

GOOD = Page(SMALL, NT)


def settings(**more):
    return WebSettings(**{"allow_private": True, "timeout_s": 20, **more})


async def outcome(web, url, method="GET", **visiting):
    async def use(answer):
        answer.require_success()
        return "ok"

    try:
        return await web.visit(url, **visiting).request(method, use, {})
    except RequestFailedError as failure:
        return failure.reason or failure.outcome


def gaps(site):
    return [later.at - earlier.at for earlier, later in pairwise(site.asked)]


async def test_the_limit_holds_behind_redirects_and_waiting_is_no_timeout(site):
    site.pages["*"] = Page(delay_s=0.2)
    with ExitStack() as stack:
        fronts = [stack.enter_context(Site({"*": redirect(site.url)})) for _ in range(3)]
        async with Web(settings(per_host=2, timeout_s=1)) as web:
            outcomes = await asyncio.gather(*(outcome(web, front.url) for front in fronts * 4))
    assert (set(outcomes), site.most_at_once) == ({"ok"}, 2)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_pause_holds_for_the_host_that_asked_for_it(site, status):
    site.pages["*"] = Page(status=status, headers={"Retry-After": "600"})
    with Site({"/away": redirect(site.url), "/own": GOOD}) as front:
        async with Web(settings()) as web:
            outcomes = [await outcome(web, url) for url in (f"{front.url}/away", site.url, f"{front.url}/own")]
    first = "rate-limited" if status == 429 else "server-error"
    assert (outcomes, len(site.asked)) == ([first, "rate-limited", "ok"], 1)


@pytest.mark.parametrize(
    ("page", "then"), [(b"Slow down.", "rate-limited"), (b"<title>Just a moment...</title>", "ok")]
)
async def test_a_429_without_retry_after_pauses_its_host_unless_it_is_a_challenge(site, page, then):
    site.pages |= {"/first": Page(page, "text/html", 429), "*": GOOD}
    async with Web(settings()) as web:
        await outcome(web, f"{site.url}/first")
        assert await outcome(web, site.url) == then


async def test_a_host_that_answers_head_with_503_is_seen_to_fail_and_is_not_asked_again(site):
    site.pages["*"] = Page(status=503, headers={"Retry-After": "600"})
    (status,) = await checked(url=f"{site.url}/a", media_type="text/html")
    assert (gist(status), len(site.asked)) == ("server-error", 1)


async def test_check_waits_out_a_brief_503_and_the_other_files_are_checked(site, tmp_path):
    site.pages |= {"/0": Page(status=503, headers={"Retry-After": "1"}), "*": GOOD}
    (tmp_path / "c.ttl").write_text(description(*((f"{site.url}/{n}", NT) for n in range(3))))
    statuses = await checked(tmp_path / "c.ttl", per_host=1)
    assert list(map(gist, statuses)) == ["server-error", "usable", "usable"]
    assert ([asked.path for asked in site.asked], gaps(site)[0] >= 1) == (["/0", "/0", "/1", "/2"], True)


@pytest.mark.parametrize("status", [429, 403])
async def test_check_gives_up_on_a_host_whose_short_pauses_add_up(site, tmp_path, status):
    site.pages["*"] = Page(status=status, headers={"Retry-After": "1"})
    (tmp_path / "c.ttl").write_text(description(*((f"{site.url}/{n}", NT) for n in range(5))))
    statuses = await checked(tmp_path / "c.ttl", per_host=1, timeout=1.5)
    assert (set(map(gist, statuses)), [asked.path for asked in site.asked]) == ({"unchecked rate-limited"}, ["/0"] * 2)
    assert statuses[0].reachability.status_code == status


async def test_check_goes_on_with_a_host_that_only_redirects_to_a_busy_one(site, tmp_path):
    site.pages["*"] = Page(status=429, headers={"Retry-After": "600"})
    with Site({"/2": GOOD, "*": redirect(site.url)}) as front:
        (tmp_path / "c.ttl").write_text(description(*((f"{front.url}/{n}", NT) for n in range(3))))
        statuses = await checked(tmp_path / "c.ttl", per_host=1)
    assert (list(map(gist, statuses)), len(site.asked)) == (["unchecked rate-limited"] * 2 + ["usable"], 1)


async def test_a_source_waits_out_a_brief_429(site):
    async with Web(settings()) as web:
        site.pages["*"] = lambda _: Page(status=429, headers={"Retry-After": "1"}) if len(site.asked) == 1 else GOOD
        assert (await outcome(web, site.url, is_named=True), gaps(site)[0] >= 1) == ("ok", True)


_OTHER_PROCESS = """
import asyncio, sys
from pathlib import Path
from disthealth_core.http.limiter import Limiter, LongestWaits
limiter = Limiter(2, None, 600, Path(sys.argv[1]))
limiter.pause(sys.argv[3], 600)
print(asyncio.run(limiter.enter(sys.argv[2], 0, LongestWaits(0))), flush=True)
sys.stdin.read()
"""


async def test_processes_share_slots_and_pauses_and_a_dead_one_holds_no_slot(site, tmp_path):
    site.pages["*"], path = Page(delay_s=0.1), tmp_path / "hosts"
    with Site() as paused:
        line = [
            sys.executable,
            "-c",
            _OTHER_PROCESS,
            path,
            *(one.url.removeprefix("http://") for one in (site, paused)),
        ]
        async with Web(settings(per_host=2, hosts_file=path)) as one, Web(settings(per_host=2, hosts_file=path)) as two:
            with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
                other.stdout.readline()
                await asyncio.gather(*(outcome(web, site.url) for web in (one, two, one)))
                assert (site.most_at_once, await outcome(one, paused.url), paused.asked) == (1, "rate-limited", [])
            await asyncio.gather(*(outcome(web, site.url) for web in (one, two) * 2))
    assert site.most_at_once == 2


async def test_robots_txt_is_read_once_and_obeyed_behind_a_redirect_too(site):
    text = b"User-agent: *\nDisallow: /\n\nUser-agent: disthealth\nDisallow: /closed\nCrawl-delay: 0.1\n"
    site.pages |= {"/robots.txt": Page(text), "*": GOOD}
    with Site({"/away": redirect(f"{site.url}/closed")}) as front:
        urls = [f"{site.url}/a", f"{site.url}/b", f"{site.url}/closed", f"{front.url}/away"]
        async with sampling(settings(obeys_robots=True)) as sampler:
            declared = [Declaration(source="", url=url, kind="rdf", media_type=NT) for url in urls]
            seen = [result.observation for result in await asyncio.gather(*(probe(sampler, one) for one in declared))]
    found = [(one.warnings[0].code if one.warnings else one.outcome, one.pace_s) for one in seen]
    assert found == [("ok", 0.1), ("ok", 0.1), ("robots", 0.1), ("robots", None)]
    assert sorted(asked.path for asked in site.asked) == ["/a", "/b", "/robots.txt"]
    assert min(gaps(site)) >= 0.1


async def test_a_robots_txt_that_fails_hides_no_outage(site):
    site.pages["*"] = Page(status=503, headers={"Retry-After": "600"})
    async with Web(settings(obeys_robots=True)) as web:
        assert await outcome(web, f"{site.url}/a") == "server-error"


async def test_what_was_closed_stays_closed_while_robots_txt_fails_and_opens_when_it_is_gone(site, monkeypatch):
    monkeypatch.setattr(robots, "_FRESH_S", 0)
    monkeypatch.setattr(robots, "_UNKNOWN_FRESH_S", 0)
    site.pages["/a"], outcomes = GOOD, []
    async with Web(settings(obeys_robots=True)) as web:
        for page in (Page(b"User-agent: disthealth\nDisallow: /"), Page(status=500), Page(status=404)):
            site.pages["/robots.txt"] = page
            outcomes.append(await outcome(web, f"{site.url}/a"))
    assert outcomes == ["robots", "robots", "ok"]


async def test_a_worker_does_not_sit_out_a_long_crawl_delay(site):
    site.pages["/robots.txt"] = Page(b"User-agent: disthealth\nCrawl-delay: 600")
    async with Web(settings(obeys_robots=True)) as web:
        assert (await outcome(web, f"{site.url}/a"), len(site.asked)) == ("rate-limited", 1)


async def test_a_webhook_is_posted_once_with_its_login_and_follows_no_redirect(site):
    site.pages |= {
        "/in": Page(status=202),
        "/moved": redirect("/in", 307),
        "/busy": Page(status=429, headers={"Retry-After": "7"}),
    }
    async with Web(settings()) as web:
        with pytest.raises(RequestFailedError) as busy:
            await web.post(f"{site.url}/busy", None, {}, b"", 20)
        with pytest.raises(RequestFailedError, match="307"):
            await web.post(f"{site.url}/moved", None, {}, b"", 20)
        await web.post(f"{site.url}/in", "a:b", {"webhook-id": "1"}, b"{}", 20)
    last = site.asked[-1]
    assert (busy.value.retry_after_s, len(site.asked)) == (7, 3)
    assert (last.body, last.headers["Authorization"], last.headers["webhook-id"]) == (b"{}", "Basic YTpi", "1")
