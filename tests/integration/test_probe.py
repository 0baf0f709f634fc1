"""The probe, against servers that answer rightly and wrongly."""

import asyncio
import json
import time
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime
from email.utils import formatdate
from itertools import chain, repeat

import pytest
from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth_cli.check.targets import declared_url
from disthealth_core.http.samples import sampling
from disthealth_core.messages.jobs import Known
from disthealth_core.settings import WebSettings
from disthealth_core.urls import normal_url
from disthealth_probe.probe import NOTHING_KNOWN, probe
from tests.support.files import table
from tests.support.samples import (
    BAD_LINE,
    BYTES,
    CSV,
    GZIP,
    HTML,
    JSONLD,
    LARGE,
    N3,
    NQ,
    NT,
    RESULTS,
    ROWS,
    SMALL,
    TABLE,
    TRIG,
    TTL,
    WEB_PAGE,
    XML,
    checked,
    document,
    gist,
    packed,
    served,
    zipped,
)
from tests.support.site import FEBRUARY, Page, Site, redirect

GZ, ENCODED = packed(SMALL, "gzip"), {"Content-Encoding": "gzip"}
MISMATCH, SPARQL = "content-type-mismatch", "application/sparql-query"
DATE = "2026-01-05T10:00:00.000Z"
READ = Known(judged=True, fingerprint=f"{DATE}|{len(LARGE)}")
NEVER = Page(delay_s=60)


async def probed(url, /, media_type=None, known=NOTHING_KNOWN, timeout_s=20, silence_s=30, **declared):
    declaration, login = declared_url(url, media_type)
    async with sampling(WebSettings(allow_private=True, timeout_s=timeout_s, silence_s=silence_s)) as sampler:
        return await probe(sampler, replace(declaration, **declared), login, known)


def by_method(**pages):
    return lambda asked: pages.get(asked.method, Page(status=405))


def in_turn(*pages):
    turns = chain(pages, repeat(pages[-1]))
    return lambda _: next(turns)


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (203, "ok"),
        (401, "auth-required"),
        (403, "auth-required"),
        (404, "not-found"),
        (410, "not-found"),
        (429, "rate-limited"),
        (500, "server-error"),
        (522, "server-error"),
        (300, "http-error"),
        (304, "http-error"),
        (400, "http-error"),
        (407, "http-error"),
        (451, "http-error"),
    ],
)
async def test_a_status_gives_its_outcome_and_is_not_retried(site, status, outcome):
    site.pages["/a"] = Page(status=status)
    seen = (await probed(f"{site.url}/a", NT)).observation
    assert (seen.outcome, seen.status_code, site.methods("/a")) == (outcome, status, ["GET"])


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        *((f"{scheme}://HERE/a", "not-checked") for scheme in ("ftp", "FTPS", "sftp", "s3", "gs", "rsync")),
        *((url, "invalid-url") for url in ("htp://HERE/a", "http:/HERE/a", "http//HERE", "HERE/a", "http://", "n/a")),
        *((url, "invalid-url") for url in ("http://HERE99999/", "http://[HERE/", "file:///a.nt", "mailto:a@b")),
        *((url, "ok") for url in ("HTTP://HERE/a b", " http://HERE/é|%?q[]={1}#x\n", "http://HERE")),
    ],
)
async def test_only_a_proper_http_url_is_requested(site, url, outcome):
    site.pages["*"] = Page(SMALL, NT)
    declared = normal_url(url.replace("HERE", f"127.0.0.1:{site.server_port}"))
    seen = (await probed(site.url, NT, url=declared)).observation
    assert (seen.outcome, len(site.asked)) == (outcome, outcome == "ok")


@pytest.mark.parametrize(
    ("declared", "page", "wanted"),
    [
        (TTL, Page(SMALL, "Application/X-Turtle; charset=utf-8"), "usable"),
        (TTL, Page(SMALL, NT), "usable"),
        (NQ, Page(SMALL, NT), "usable"),
        (TRIG, Page(SMALL, TTL), "usable"),
        (N3, Page(SMALL, TTL), "usable"),
        (TTL, Page(SMALL), "usable generic-type"),
        (NT, Page(SMALL, "text/plain"), "usable generic-type"),
        (NT, Page(SMALL, "application/force-download"), "usable generic-type"),
        (XML, Page(document(XML, 1), "text/xml"), "usable generic-type"),
        (JSONLD, Page(document(JSONLD, 1), "application/json"), "usable generic-type"),
        (TTL, Page(WEB_PAGE, BYTES), "parse-error generic-type"),
        (TTL, Page(b"", TTL, 204), "empty"),
        (TTL, Page(SMALL, HTML), MISMATCH),
        (TTL, Page(document(XML, 1), XML), MISMATCH),
        (XML, Page(WEB_PAGE, "application/xhtml+xml"), MISMATCH),
        (None, Page(SMALL, TTL), "usable"),
        (None, Page(BAD_LINE, NT), "parse-error"),
        (None, Page(WEB_PAGE, HTML), "reachable"),
        (CSV, Page(TABLE, "application/vnd.ms-excel"), "usable"),
        (CSV, Page(TABLE, BYTES), "usable generic-type"),
        (CSV, Page(b"", CSV), "empty"),
        ("text/plain", Page(b"", "text/plain"), "reachable empty-file"),
        (CSV, Page(WEB_PAGE, BYTES), MISMATCH),
        (CSV, Page(b"%PDF", "application/pdf"), MISMATCH),
        ("application/json", Page(b"[1]", "application/geo+json"), "usable"),
        ("application/zip", Page(WEB_PAGE, HTML), MISMATCH),
        (f"{NT}+gzip", Page(GZ, "application/x-gzip"), "usable"),
        (f"{NT}+gzip", Page(GZ, NT, headers=ENCODED), "usable"),
        (f"{NT}+gzip", Page(GZ, NT), "usable"),
        (f"{NT}+gzip", Page(GZ, BYTES), "usable generic-type"),
        (f"{NT}+zip", Page(packed(packed(SMALL, "zip"), "gzip"), "application/zip", headers=ENCODED), "usable"),
        (f"{NT}+gzip", Page(SMALL, GZIP), MISMATCH),
        (f"{NT}+gzip", Page(packed(SMALL, "zip"), "application/zip"), MISMATCH),
        (f"{NT}+gzip", Page(GZ, f"{XML}+gzip"), MISMATCH),
        (f"{CSV}+gzip", Page(LARGE, CSV), MISMATCH),
        (NT, Page(GZ, NT, headers=ENCODED), "usable"),
        (NT, Page(GZ, NT), "usable undeclared-compression"),
        (NT, Page(GZ, GZIP), "usable generic-type"),
        (NT, Page(GZ, f"{NT}+gzip"), MISMATCH),
        (NT, Page(b"\x0b\x02\x80", NT, headers={"Content-Encoding": "br"}), "reachable not-judged"),
        (NT, Page(SMALL, NT, headers={"Content-Security-Policy": "x" * 30_000}), "usable"),
    ],
)
async def test_the_served_type_and_the_bytes_must_agree_with_the_declaration(declared, page, wanted):
    status = await served(page, declared)
    assert gist(status) == wanted
    assert bool(status.remedy) == bool(status.problem)


@pytest.mark.parametrize(
    ("declared", "page", "known", "methods", "outcome"),
    [
        (CSV, Page(LARGE, CSV), Known(), "GET", "ok"),
        (HTML, Page(LARGE, HTML), Known(), "GET", "ok"),
        (HTML, Page(bytes(10_241), HTML), READ, "HEAD", "ok"),
        (HTML, Page(bytes(10_240), HTML), READ, "HEAD GET", "ok"),
        (CSV, Page(LARGE, CSV), READ, "HEAD", "ok"),
        (CSV, Page(type=CSV, stream=lambda: [LARGE]), READ, "HEAD GET", "ok"),
        (CSV, by_method(GET=Page(LARGE, CSV)), READ, "HEAD GET", "ok"),
        (CSV, by_method(HEAD=Page(LARGE, HTML), GET=Page(LARGE, CSV)), READ, "HEAD GET", "ok"),
        (CSV, by_method(HEAD=Page(TABLE, CSV), GET=Page(status=410)), READ, "HEAD GET", "not-found"),
        (CSV, Page(status=429), READ, "HEAD", "rate-limited"),
        (None, Page(LARGE, NT), Known(), "GET", "ok"),
        (NT, Page(LARGE, NT), Known(), "GET", "ok"),
        *(
            (NT, page, READ, methods, "ok")
            for page, methods in [
                (Page(LARGE, NT), "HEAD"),
                (Page(LARGE, NT, modified=FEBRUARY), "HEAD GET"),
                (Page(LARGE + SMALL, NT), "HEAD GET"),
                (Page(LARGE, NT, headers={"ETag": '"2"'}), "HEAD GET"),
            ]
        ),
        (NT, in_turn(Page(hang_up=True), Page(SMALL, NT, break_at=9), Page(SMALL, NT)), Known(), "GET GET GET", "ok"),
        (NT, Page(hang_up=True), Known(), "GET GET GET", "network-error"),
    ],
)
async def test_no_more_requests_are_made_than_needed(site, declared, page, known, methods, outcome):
    site.pages["/a"] = page
    seen = (await probed(f"{site.url}/a", declared, known)).observation
    assert (" ".join(site.methods("/a")), seen.outcome) == (methods, outcome)
    assert {(one.headers["Accept"], one.headers["Accept-Encoding"]) for one in site.asked} == {
        (f"{declared}, */*;q=0.5" if declared else "*/*", "identity")
    }


@pytest.mark.parametrize(
    ("page", "wanted", "says"),
    [
        (NEVER, "network-error", "Timeout"),
        (by_method(HEAD=Page(LARGE, NT), GET=NEVER), "reachable slow-response", ""),
        (Page(SMALL, NT, headers={"Content-Length": 999}), "usable", ""),
        (Page(b"", NT, headers={"Content-Length": 999}), "reachable not-judged", ""),
    ],
)
async def test_what_arrives_in_time_is_judged(page, wanted, says):
    status = await served(page, NT, timeout=0.8)
    assert gist(status) == wanted
    assert says in (status.message or "")


@pytest.mark.parametrize(
    ("page", "outcome", "says"),
    [
        *((redirect("../b/é c".encode().decode("latin-1"), code), "ok", "") for code in (301, 302, 303, 307, 308)),
        (redirect("/a"), "http-error", "loop"),
        (Page(status=301), "http-error", "no location"),
        (redirect("http://[oops"), "http-error", "nowhere"),
        (redirect("file:///a.nt"), "http-error", "nowhere"),
        (redirect("ftp://127.0.0.1/a"), "not-checked", "ftp"),
        (Page(SMALL, NT, break_at=9), "network-error", "cut short"),
        (Page(hang_up=True), "network-error", "dropped"),
        (Page(headers={"Content-Length": "many"}), "network-error", "not valid HTTP"),
    ],
)
async def test_redirects_are_followed_and_broken_answers_named(site, page, outcome, says):
    site.pages = {"/a": page, "/b/é c": Page(SMALL, NT)}
    seen = (await probed(f"{site.url}/a", NT)).observation
    assert seen.outcome == outcome
    assert says in (seen.message or "")


@pytest.mark.parametrize(
    ("second_get", "known", "outcome"),
    [
        (NEVER, READ, "network-error"),
        (Page(LARGE, NT), READ, "ok"),
        (NEVER, replace(READ, warnings=(Notice(code="slow-response", message="-"),)), "ok"),
    ],
)
async def test_head_does_not_vouch_for_a_file_that_no_longer_starts(site, second_get, known, outcome):
    site.pages["/a"] = in_turn(NEVER, Page(LARGE, NT), second_get)
    silence_s = 0.1 if second_get is NEVER else 20
    seen = await probed(f"{site.url}/a", NT, replace(known, judged=False), timeout_s=0.8, silence_s=silence_s)
    assert seen.observation.outcome == outcome


async def test_cookies_last_for_one_probe(site):
    gate = redirect("/a", **{"Set-Cookie": "seen=1; Path=/"})
    site.pages["/a"] = lambda asked: Page(TABLE, CSV) if asked.headers["Cookie"] else gate
    async with sampling(WebSettings(allow_private=True, timeout_s=20)) as sampler:
        for _ in range(2):
            assert (await probe(sampler, *declared_url(f"{site.url}/a", CSV))).observation.outcome == "ok"
    assert [asked.headers["Cookie"] for asked in site.asked] == [None, "seen=1"] * 2


@pytest.mark.parametrize(("written", "sent"), [("me:p%40ss", b"me:p@ss"), ("me:p/s", b"me:p/s"), ("key", b"key:")])
async def test_a_login_goes_to_its_own_origin_alone(site, written, sent):
    with Site({"/c": Page(SMALL, NT)}) as other:
        site.pages = {"/a": redirect("/b"), "/b": redirect(f"{other.url}/c")}
        await probed(site.url.replace("//", f"//{written}@") + "/a", NT)
    basic = f"Basic {b64encode(sent).decode()}"
    assert [asked.headers["Authorization"] for asked in site.asked + other.asked] == [basic, basic, None]


@pytest.mark.parametrize(
    ("page", "declared", "fingerprint"),
    [
        (Page(TABLE), {}, f"{DATE}|21"),
        (Page(TABLE), {"modified": datetime(2020, 1, 1, tzinfo=UTC), "size": 5}, f"{DATE}|21"),
        (Page(TABLE), {"modified": datetime(2026, 3, 1, tzinfo=UTC)}, "2026-03-01T00:00:00.000Z|21"),
        (Page(stream=lambda: [TABLE]), {"size": 5}, f"{DATE}|5"),
        (Page(stream=lambda: [TABLE], headers={"ETag": '"a"'}), {}, f'{DATE}||etag:"a"'),
        (Page(TABLE, modified="yesterday", headers={"ETag": '"a"'}), {}, '|21|etag:"a"'),
        (lambda _: Page(TABLE, modified=formatdate(time.time(), usegmt=True), headers={"ETag": "a"}), {}, "|21|etag:a"),
    ],
)
async def test_a_fingerprint_is_built_from_what_there_is(site, page, declared, fingerprint):
    site.pages["/a"] = page
    assert (await probed(f"{site.url}/a", CSV, **declared)).observation.fingerprint == fingerprint


async def test_without_headers_the_decoded_bytes_are_the_fingerprint(site):
    found = []
    for body in (SMALL, GZ, SMALL * 2):
        site.pages["/a"] = Page(type=NT, modified=None, stream=lambda body=body: [body])
        found.append((await probed(f"{site.url}/a", NT)).verdict.validated_fingerprint)
    assert found[0] == found[1] != found[2]


async def test_a_zip_that_is_made_anew_keeps_its_fingerprint_when_its_size_moves_a_little(site):
    async def fingerprint(rows, note, known=None):
        site.pages["/a"] = Page(zipped({"a.csv": table(rows), "README.txt": note}), "application/zip", modified=None)
        return (await probed(f"{site.url}/a", f"{CSV}+zip", Known(fingerprint=known))).observation.fingerprint

    first = await fingerprint(9, "Made at 1:11")
    assert await fingerprint(9, "Made at 10:42") != first
    assert await fingerprint(9, "Made at 10:42", first) == first
    assert await fingerprint(10, "Made at 1:11", first) != first


async def test_a_read_that_timed_out_keeps_the_previous_fingerprint(site):
    site.pages["/a"] = Page(SMALL, NT, modified=None, headers={"Content-Length": 999})
    seen = (await probed(f"{site.url}/a", NT, Known(fingerprint="before"), timeout_s=0.8)).observation
    assert seen.fingerprint == "before"


@pytest.mark.parametrize(
    ("context", "wanted"),
    [
        (Page(b'{"@context": "inner"}', JSONLD), "usable"),
        (Page(WEB_PAGE, HTML, headers={"Link": '<inner>; rel="alternate"; type="application/ld+json"'}), "usable"),
        (Page(status=404), "reachable not-judged"),
        (Page(WEB_PAGE, HTML), "reachable not-judged"),
        (Page(b'{"@context": {"name": 5}}', JSONLD), "reachable not-judged"),
        (Page(b'{"@context": "context"}', JSONLD), "reachable not-judged"),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
async def test_a_remote_context_is_fetched_once_and_never_makes_a_file_invalid(site, context, wanted, nested):
    node = {"@context": "context", "name": "Aurora"}
    site.pages = {
        "/a": Page(json.dumps([node, node] if nested else node).encode(), JSONLD),
        "/context": context,
        "/inner": Page(b'{"@context": {"name": "urn:t:name"}}', JSONLD),
    }
    (status,) = await checked(url=f"{site.url}/a", media_type=JSONLD)
    assert (gist(status), site.methods("/context")) == (wanted, ["GET"])


XML_ROWS = b'<sparql xmlns="http://www.w3.org/2005/sparql-results#"><head/><results/></sparql>'


@pytest.mark.parametrize(
    ("page", "wanted"),
    [
        (Page(b"\xef\xbb\xbf" + ROWS, f"{RESULTS}; charset=utf-8"), "reachable"),
        (Page(packed(ROWS, "gzip"), RESULTS, headers=ENCODED), "reachable"),
        (Page(XML_ROWS, "application/sparql-results+xml"), "reachable"),
        (Page(type=RESULTS, stream=lambda: chain([ROWS[:-3]], repeat(b"{}," * 9999))), "reachable"),
        (by_method(GET=Page(ROWS, RESULTS)), "reachable sparql-get-only"),
        (by_method(POST=Page(WEB_PAGE, HTML), GET=Page(ROWS, RESULTS)), "reachable sparql-get-only"),
        (by_method(GET=Page(status=503)), "server-error"),
        (Page(WEB_PAGE, HTML), MISMATCH),
        (Page(ROWS, "application/json"), "reachable generic-type"),
        (Page(b"", RESULTS), "sparql-failed"),
        (Page(ROWS[:-2], RESULTS), "sparql-failed"),
        (Page(b'{"error": "busy"}', RESULTS), "sparql-failed"),
        (Page(b"<error/>", "application/sparql-results+xml"), "sparql-failed"),
        (Page(status=401), "auth-required"),
    ],
)
async def test_an_endpoint_must_answer_with_a_results_document(page, wanted):
    status = await served(page, SPARQL)
    assert (gist(status), status.verdicts, status.reachability.fingerprint) == (wanted, (), None)


@pytest.mark.parametrize("code", [301, 302, 308])
async def test_the_query_survives_a_redirect(site, code):
    site.pages = {"/old": redirect("/new", code), "/new": Page(ROWS, RESULTS)}
    await probed(f"{site.url}/old", SPARQL)
    query = b"query=SELECT+%2A+%7B+%3Fs+%3Fp+%3Fo+%7D+LIMIT+1"
    assert [(asked.method, asked.body) for asked in site.asked] == [("POST", query)] * 2


async def test_a_body_after_head_does_not_condemn():
    async def serve(reader, writer):
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/csv\r\nContent-Length: %d\r\n\r\n" % len(TABLE)
        with closing(writer):
            is_head = (await reader.readuntil(b"\r\n\r\n")).startswith(b"HEAD")
            writer.write(head)
            if is_head:
                await reader.read(999)
            writer.write(TABLE)

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        seen = await probed(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/a", CSV)
    assert seen.observation.outcome == "ok"
