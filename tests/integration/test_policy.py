"""A policy in `check`."""

from itertools import pairwise

import pytest

from disthealth_core.http.web import Web
from disthealth_core.settings import WebSettings
from tests.support.samples import NT, SMALL, checked, description, gist
from tests.support.site import Page, Site, redirect

GOOD, BROKEN = Page(SMALL, NT), Page(b"<urn:s> oops", NT)


@pytest.fixture
def under(site, tmp_path):
    """Checks the site's paths under rules, which are given by their glob on the site."""

    async def check(rules, *paths, **options):
        text = "".join(
            f'[[rule]]\nurls = "{site.url * (glob[0] == "/")}{glob}"\n{rule}\n' for glob, rule in rules.items()
        )
        (tmp_path / "policy.toml").write_text(text)
        site.pages["/catalogue"] = Page(description(*((site.url + path, NT) for path in paths)).encode(), "text/turtle")
        return await checked(f"{site.url}/catalogue", policy=tmp_path / "policy.toml", **options)

    return check


async def test_what_is_skipped_is_never_requested_but_the_named_source_is(site, under):
    site.pages |= {"/open/a": GOOD, "/open/away": redirect("/b")}
    statuses = await under(
        {"*": 'skip = true\nnote = "Theirs"', "/open/*": "skip = false"}, "/a", "/open/a", "/open/away"
    )
    assert list(map(gist, statuses)) == ["unchecked skipped", "usable", "unchecked skipped"]
    assert {status.note for status in statuses} == {"Theirs"}
    assert sorted(asked.path for asked in site.asked) == ["/catalogue", "/open/a", "/open/away"]


async def test_an_excused_fault_is_shown_and_counts_for_nothing(site, under):
    site.pages |= {"/good": GOOD, "/broken": BROKEN}
    rules = {
        "/*": "excuse = true",
        "/lapsed": "excuse = false\nfrom = 2020-01-01",
        "/gone": "excuse = false\nuntil = 2020-01-01",
    }
    statuses = await under(rules, "/good", "/broken", "/gone", "/lapsed", deep=True)
    assert list(map(gist, statuses)) == ["usable", "unchecked excused", "unchecked excused", "not-found"]
    assert "404" in statuses[2].warnings[0].message


async def test_a_pace_spaces_every_request(site, under):
    site.pages["*"] = GOOD
    await under({"/*": 'pace = "100ms"'}, "/a", "/b", "/c")
    times = [asked.at for asked in site.asked]
    assert (len(times), min(later - earlier for earlier, later in pairwise(times)) >= 0.1) == (4, True)


@pytest.mark.parametrize("glob", ["/*", "http://127.0.0.1:*"])
async def test_headers_go_to_their_origin_alone_and_are_never_shown(site, under, monkeypatch, glob):
    monkeypatch.setenv("PORTAL_KEY", "hunter2")
    echo = Page(b"hunter2 is wrong", "text/plain", 401, {"WWW-Authenticate": 'Bearer error="hunter2"'})
    with Site({"*": GOOD}) as other:
        site.pages |= {"/away": redirect(f"{other.url}/?from=hunter2"), "/near": redirect("/echo"), "/echo": echo}
        statuses = await under({glob: 'headers = { Authorization = "Bearer ${PORTAL_KEY}" }'}, "/away", "/near")
    assert {asked.headers["Authorization"] for asked in site.asked} == {"Bearer hunter2"}
    assert [asked.headers["Authorization"] for asked in other.asked] == [None]
    assert (list(map(gist, statuses)), "hunter2" in repr(statuses)) == (["usable", "auth-required"], False)


async def test_headers_follow_a_redirect_within_their_origin_and_go_to_no_other_url(site, under):
    site.pages |= {"/keyed/a": redirect("/store"), "*": GOOD}
    await under({"/keyed/*": 'headers = { X-Key = "hunter2" }'}, "/keyed/a", "/open")
    assert {asked.path for asked in site.asked if asked.headers["X-Key"]} == {"/keyed/a", "/store"}


async def test_a_stranger_cannot_make_us_use_the_operators_key(site, tmp_path):
    (tmp_path / "p.toml").write_text(f'[[rule]]\nurls = "{site.url}/*"\nheaders = {{ X-Key = "hunter2" }}')
    async with Web(WebSettings(allow_private=True, policy=tmp_path / "p.toml", sends_policy_headers=False)) as web:
        await web.visit(site.url).request("GET", lambda answer: answer.read(), {})
    assert site.asked[0].headers["X-Key"] is None


async def test_a_folder_stands_in_for_what_is_not_uploaded_yet(site, under, tmp_path):
    (tmp_path / "dist/2027").mkdir(parents=True)
    for name, content in {"2027/a b.nt": SMALL, "broken.nt": BROKEN.body, "known.nt": BROKEN.body}.items():
        (tmp_path / "dist" / name).write_bytes(content)
    rules = {"/next/*": 'folder = "dist"', "/next/known.nt": "excuse = true"}
    paths = [
        "/next/2027/a%20b.nt?v=2",
        "/next/broken.nt",
        "/next/known.nt",
        "/next/missing.nt",
        "/next/%2E%2E/policy.toml",
    ]
    statuses = await under(rules, *paths)
    assert list(map(gist, statuses)) == ["usable", "parse-error", "unchecked excused", "not-found", "not-found"]
    assert (statuses[0].url, statuses[0].triple_count, len(site.asked)) == (site.url + paths[0], 3, 1)
