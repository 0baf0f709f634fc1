"""Answers that are not the file, and the evidence that a failure carries."""

import gzip

import pytest

from disthealth.documents import Evidence, Hop
from disthealth_core.http.samples import sampling
from disthealth_core.messages.declarations import Declaration
from disthealth_core.settings import WebSettings
from disthealth_importer.importing import Import, own_report
from disthealth_importer.settings import ImportLimits
from disthealth_probe.probe import probe
from tests.support.samples import CSV, NT, SMALL, TABLE, checked, command, gist, served
from tests.support.site import JANUARY, Page, Site, redirect

GOOD = Page(SMALL, NT)
WALL = b'<!doctype html><html><script id="anubis_challenge">{}</script></html>'
RESULTS = "application/sparql-results+json"
ROWS = b'{"head": {"vars": []}, "results": {"bindings": []}}'
XML_ROWS = b'<sparql xmlns="http://www.w3.org/2005/sparql-results#"><head/><results/></sparql>'


async def observed(url, **declared):
    async with sampling(WebSettings(allow_private=True, timeout_s=20)) as sampler:
        return (await probe(sampler, Declaration(source="", url=url, kind="other", **declared))).observation


@pytest.mark.parametrize("media_type", [NT, "text/csv", RESULTS])
@pytest.mark.parametrize(
    ("page", "wanted"),
    [
        *((Page(WALL, "text/html", status), "unchecked bot-wall") for status in (200, 403, 503)),
        (Page(WALL, "text/html", 503, {"Retry-After": "600"}), "unchecked bot-wall"),
        (Page(status=429, headers={"cf-mitigated": "challenge"}), "unchecked bot-wall"),
        (Page(status=429, headers={"x-vercel-mitigated": "challenge"}), "unchecked bot-wall"),
        (redirect("/", **{"cf-mitigated": "challenge"}), "unchecked bot-wall"),
        (Page(gzip.compress(WALL), "text/html", headers={"Content-Encoding": "gzip"}), "unchecked bot-wall"),
        (Page(status=202, headers={"x-amzn-waf-action": "challenge"}), "unchecked bot-wall"),
        *((Page(WALL, served), "unchecked bot-wall") for served in (None, "text/plain", "text/csv")),
        (Page(b"The requested URL was rejected. Please consult with your administrator."), "unchecked bot-wall"),
        (Page(b'{"status": "Pending", "message": "Check back later"}', "application/json"), "unchecked not-ready"),
        (Page(status=403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 2**32}), "unchecked rate-limited"),
        (Page(status=403, headers={"Retry-After": 600}), "unchecked rate-limited"),
        (Page(b'{"error": {"reason": "userRateLimitExceeded"}}', status=403), "unchecked rate-limited"),
        (Page(b'{"message": "Out of call volume quota."}', status=403), "unchecked rate-limited"),
        (Page(b"error code: 1010", "text/plain", 403), "unchecked bot-wall"),
        (Page(b'{"error": "The requested URL was rejected. Please consult with us."}'), "unchecked bot-wall"),
        (Page(status=403, headers={"X-RateLimit-Remaining": 59}), "auth-required"),
        (Page(b"Forbidden", "text/html", 403, {"Server": "cloudflare"}), "auth-required"),
        (Page(b'{"state": "building"}', "application/json", 202), "unchecked not-ready"),
    ],
)
async def test_a_wall_or_a_wait_accuses_nobody(page, wanted, media_type):
    assert gist(await served(page, media_type)) == wanted


async def test_data_that_mentions_a_wall_is_data():
    assert gist(await served(Page(b'<urn:s> <urn:p> "anubis_challenge" .\n', NT), NT)) == "usable"


@pytest.mark.parametrize(("status", "outcome"), [(401, "not-checked"), (403, "not-checked"), (404, "not-found")])
async def test_a_refusal_of_what_is_declared_restricted_is_as_declared(site, status, outcome):
    site.pages["*"] = Page(status=status)
    seen = await observed(site.url, restricted=True)
    codes = [warning.code for warning in seen.warnings]
    assert (seen.outcome, seen.status_code, codes) == (outcome, status, ["restricted"] * (status != 404))


async def test_a_303_turns_a_post_into_a_get(site):
    site.pages |= {"/sparql": redirect("/answer", 303), "/answer": Page(ROWS, RESULTS)}
    (status,) = await checked(sparql=f"{site.url}/sparql")
    asked = site.asked[1]
    assert (gist(status), asked.method, asked.body, asked.headers["Content-Type"]) == ("reachable", "GET", b"", None)


@pytest.mark.parametrize(
    ("page", "wanted"),
    [
        (Page(ROWS, "application/json"), "reachable generic-type"),
        (Page(XML_ROWS, "text/xml"), "reachable generic-type"),
        (Page(b'{"hello": "world"}', "application/json"), "content-type-mismatch"),
    ],
)
async def test_results_under_a_bare_type_pass_with_a_warning(page, wanted):
    assert gist(await served(page, RESULTS)) == wanted


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [(301, 302, "usable"), (302, 301, "usable"), (301, 308, "usable moved")],
)
async def test_only_a_permanent_move_to_another_host_is_warned_of(site, first, second, wanted):
    with Site({"*": GOOD}) as new:
        site.pages |= {"/a.nt": redirect("/b.nt", first), "/b.nt": redirect(f"{new.url}/c.nt?v=1", second)}
        (status,) = await checked(url=f"{site.url}/a.nt")
    assert (gist(status), status.final_url) == (wanted, f"{new.url}/c.nt?v=1")


async def test_a_failure_shows_its_hops_headers_and_first_words(site):
    body = b"<html><style>p {}</style><h1>Gone</h1>\n<p>Ask the \x1b[31marchive.</p></html>"
    site.pages |= {"/a.nt": redirect("/b"), "/b": Page(body, "text/html", 410, {"X-Other": "1"})}
    (status,) = await checked(url=f"{site.url}/a.nt")
    evidence = status.reachability.evidence
    hops = (
        Hop(method="GET", url=f"{site.url}/a.nt", status_code=302),
        Hop(method="GET", url=f"{site.url}/b", status_code=410),
    )
    headers = (("content-type", "text/html"), ("content-length", str(len(body))), ("last-modified", JANUARY))
    assert evidence == Evidence(
        hops=hops, headers=(*headers, evidence.headers[-1]), body="Gone Ask the \ufffd[31marchive."
    )
    assert evidence.headers[-1][0] == "server"


async def test_what_is_well_carries_no_evidence():
    status = await served(GOOD, NT)
    assert (status.reachability.evidence, status.final_url) == (None, None)


def test_verbose_prints_each_request_and_no_secret_is_shown(site):
    site.pages |= {
        "/a.nt": redirect("/b?Signature=s3cret-one&was=s3cret-two", **{"Set-Cookie": "session=s3cret-two"}),
        "/b": lambda asked: Page(str(asked.headers).encode(), status=500, headers={"Via": asked.headers["Cookie"]}),
    }
    done = command(
        "check", "--url", site.url.replace("//", "//me:s3cret-three@") + "/a.nt", "--allow-private", "--verbose"
    )
    assert f"GET {site.url}/a.nt -> 302" in done.stderr
    assert f"GET {site.url}/b?Signature=***&was=*** -> 500" in done.stderr
    assert "via: session=***" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


ECHO = "hunter2 ann@city.example"


@pytest.mark.parametrize(
    "page",
    [
        Page(ECHO.encode(), status=500, headers={"Via": ECHO}),
        Page(f'{{"error": "Bad key {ECHO}"}}'.encode(), CSV),
        Page(f"{ECHO},tons\nAurora,412\n".encode(), CSV),
        Page(TABLE, CSV, modified=None, headers={"X-SQL-State": ECHO, "ETag": '"hunter2"'}),
        Page(TABLE * 20_000 + f'"{ECHO}'.encode(), CSV),
        redirect("gopher://127.0.0.1/hunter2"),
        redirect("/missing?k=hunter2&to=ann@city.example"),
    ],
)
async def test_neither_the_probe_nor_the_importer_reports_a_key_or_a_mail_address(site, sampler, page):
    site.pages["/a"] = page
    declared = Declaration(source="", url=f"{site.url}/a?api_key=hunter2", kind="other", media_type=CSV)
    parsing = Import(sampler, ImportLimits(), declared, CSV)
    outcome = await parsing.download(None)
    shown = repr([await probe(sampler.describing(), declared), outcome, own_report(outcome, parsing.parsed, "job")])
    assert (site.asked[0].query, "hunter2" in shown, "ann@" in shown) == ("api_key=hunter2", False, False)


async def test_evidence_shows_no_mail_address():
    status = await served(Page(b"<html><body>Ask ann@city.example for /logo@2x.png", "text/html", 500), CSV)
    assert status.reachability.evidence.body == "Ask ***@*** for /logo@2x.png"
