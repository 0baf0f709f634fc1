"""Reading and writing over HTTP, and what bad requests get."""

import asyncio
from codecs import BOM_UTF8
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from disthealth.documents import Dataset, ImportOutcome
from disthealth.errors import DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.log import entry_at
from disthealth_core.messages.jobs import Recheck
from disthealth_core.messages.sources import Reading, Shrinkage
from disthealth_core.records.sources import READINGS, SOURCES
from disthealth_gateway import service
from tests.integration.gateway.harness import BEARER, DUMP, happen, refusal, serving
from tests.support.events import declaration, probed, registered

UNKNOWN_ID = "0" * 20


async def declare_six(bus):
    museum, archive = (Dataset(iri=f"urn:{name}", title=f"={name}", publisher=name) for name in ("Museum", "Archive"))
    for n in range(6):
        one = declaration(f"http://host{n % 2}.example.org/{n}", datasets=(museum if n < 4 else archive,))
        await happen(bus, registered(one), probed(one, "not-found") if n % 3 == 0 else probed(one, valid=True))


async def test_lists_filter_and_page(bus, client):
    await declare_six(bus)

    async def found(**parameters):
        page = (await client.get("/api/distributions", params=parameters)).json()
        numbers = [int(status["url"][-1]) for status in page["items"]]
        return numbers + (await found(**parameters | {"cursor": page["next"]}) if page["next"] else [])

    assert await found(limit=4) == [0, 2, 4, 1, 3, 5]
    assert await found(state="unusable", limit=1) == await found(outcome="not-found") == [0, 3]
    assert await found(dataset="urn:Archive") == await found(q="archive") == [4, 5]
    assert await found(publisher="Museum", host="host1.example.org", label="usable") == [1]
    assert await found(url="http://host0.example.org/2") == [2]
    summary = (await client.get("/api/summary")).json()
    assert summary["states"] == {"usable": 4, "unusable": 2, "unknown": 0}
    assert summary["publishers"][0] == {"name": "Museum", "total": 4, "unusable": 2, "usable": 2, "troubled": 2}
    assert (await client.get("/api/trend")).json()["items"][-1]["labels"] == {"usable": 4, "unreachable": 2}


async def test_every_filter_has_a_total_and_holds_for_the_summary_and_the_trend(bus, client):
    await declare_six(bus)
    await happen(bus, probed(declaration("http://host1.example.org/1"), "server-error"))
    for query, total in {
        "": 6,
        "q=museum&host=host0.example.org": 2,
        "failing=true": 1,
        "publisher=Archive": 2,
    }.items():
        listed, summary = [(await client.get(f"/api/{name}?{query}")).json() for name in ("distributions", "summary")]
        assert (listed["total"], summary["total"]) == (total, total)
    assert (await client.get("/api/trend?publisher=Archive")).json()["items"][-1]["labels"] == {"usable": 2}


async def test_publishers_hosts_datasets_and_news(bus, client):
    async def listed(path, *keys):
        return [tuple(one[key] for key in keys) for one in (await client.get(f"/api/{path}")).json()["items"]]

    await declare_six(bus)
    assert await listed("publishers", "name", "total", "unusable") == [("Museum", 4, 2), ("Archive", 2, 0)]
    assert await listed("publishers?sort=name&limit=1", "name") == [("Archive",)]
    assert await listed("hosts?q=host1&publisher=Museum", "name", "total") == [("host1.example.org", 2)]
    assert await listed("datasets", "iri", "health") == [("urn:Archive", "usable"), ("urn:Museum", "partly")]
    assert await listed("datasets?iri=urn:Museum", "total") == await listed("datasets?health=partly", "total") == [(4,)]
    assert await listed("news?limit=1", "kind", "url") == [("broken", "http://host1.example.org/3")]


async def test_bad_reads_get_a_problem(client):
    wanted = {
        **{f"/api/distributions?{query}": 400 for query in ("limit=0", "limit=1001", "limit=x", "limit=1.5")},
        **{f"/api/distributions?{query}": 400 for query in ("state=fine", "stat=usable", "cursor=x", "cursor=%ff")},
        "/api/distributions?state=usable&state=unknown": 400,
        "/api/changes/stream?after=-1": 400,
        f"/api/changes?after={10**30}": 400,
        **{f"/api/{name}?publisherr=x": 400 for name in ("summary", "trend", "datasets", "hosts", "news", "incidents")},
        **{f"{path}?publisherr=x": 400 for path in ("/feed.atom", "/api/report", "/api/quality.ttl")},
        **{f"/api/report?{query}": 400 for query in ("days=0", "days=nan", "days=9999", "format=pdf")},
        "/badge.svg": 400,
        "/badge.svg?url=x&dataset=y": 400,
        "/api/badges": 400,
        f"/badge.json?url={'x' * 9000}": 400,
        **{f"/api/distributions/{one}/history": 404 for one in (UNKNOWN_ID, "*", "%3E", "a%20b", f"{UNKNOWN_ID}%0A")},
        f"/api/distributions/{UNKNOWN_ID}/availability": 404,
        "/web/..%2Fservice.py": 404,
        "/api/recheck": 405,
    }
    assert {path: refusal(await client.get(path)) for path in wanted} == wanted


@pytest.mark.parametrize(
    ("request_head", "status"),
    [(b"NONSENSE\r\n\r\n", b"400"), (b"GET / HTTP/1.1\r\nX: " + b"x" * 66_000, b"431")],
    ids=["not HTTP", "endless headers"],
)
async def test_a_malformed_request_gets_a_problem_too(client, request_head, status):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    writer.write(request_head)
    answer = await reader.read()
    writer.close()
    assert (answer.split()[1], b"application/problem+json" in answer) == (status, True)


@pytest.mark.parametrize("token", ["secret", ""])
async def test_writes_need_the_token(bus, token):
    routes = [("POST", f"/api/{name}") for name in ("import-outcomes", "recheck", "sources", "webhooks", "check")]
    routes += [("GET", "/api/webhooks"), ("DELETE", f"/api/webhooks/{UNKNOWN_ID}")]
    async with serving(bus, token=token) as client:
        for given in (b"", b"Bearer", b"Bearer wrong", b"Basic secret", b"Bearer s\xe9cret"):
            for method, path in routes:
                answer = await client.request(method, path, headers={b"Authorization": given})
                assert (refusal(answer), answer.headers["www-authenticate"].split()[0]) == (401, "Bearer")
                assert answer.json()["token"] == ("wrong" if given.startswith(b"Bearer ") else "none")


async def test_bad_bodies_get_a_problem(client):
    wanted = [
        (b"", 400),
        (b"\xff\xfe", 400),
        (b'{"url": "\\ud800"}', 400),
        (b'{"extra": ' + b"[" * 100_000, 400),
        (b"[]", 422),
        (b'{"url": "http://a/", "outcome": "fine"}', 422),
        (b'{"url": "http://a/", "outcome": "successful"}', 422),
        (b" " * 20_000_000, 413),
    ]
    answers = [await client.post("/api/import-outcomes", content=body, headers=BEARER) for body, _ in wanted]
    assert [refusal(answer) for answer in answers] == [status for _, status in wanted]


async def test_an_import_outcome_goes_onto_the_bus(bus, client):
    outcome = ImportOutcome(url=DUMP.url, fingerprint="v1", outcome="successful", triple_count=3)
    answer = await client.post("/api/import-outcomes", content=BOM_UTF8 + msgspec.json.encode(outcome), headers=BEARER)
    assert answer.status_code == 202
    assert msgspec.json.decode((await entry_at(bus, names.IMPORTS, 1)).payload, type=ImportOutcome) == outcome


async def test_a_recheck_goes_to_the_scheduler(bus, client):
    asked = []

    async def scheduler(message):
        asked.append(msgspec.json.decode(message.data, type=Recheck))
        await message.respond(b"")

    await bus.nats.subscribe(names.RECHECK, cb=scheduler)
    await happen(bus, registered(DUMP))
    assert (await client.post("/api/recheck", json={"url": DUMP.url}, headers=BEARER)).status_code == 202
    assert refusal(await client.post("/api/recheck", json={"url": "http://other/"}, headers=BEARER)) == 404
    assert asked == [Recheck(ids=(DUMP.id,))]


async def test_a_source_is_a_public_url_and_its_password_is_not_shown(bus):
    refused = ["/etc/hostname", "-", "file:///etc/hostname", "http://", "http://127.0.0.1/", "http://localhost/"]
    async with serving(bus, allow_private=False) as client:
        for url in refused:
            assert refusal(await client.post("/api/sources", json={"url": url}, headers=BEARER)) == 422
        added = await client.post("/api/sources", json={"url": "https://me:hunter2@example.org/c"}, headers=BEARER)
        listed = await client.get("/api/sources")
    assert added.status_code == 202
    assert [source.login for source in (await SOURCES.all(bus)).values()] == ["me:hunter2"]
    assert [source["location"] for source in listed.json()["items"]] == ["https://example.org/c"]
    assert "hunter2" not in added.text + listed.text


async def test_a_source_in_doubt_is_shown_and_a_key_in_its_query_is_not(bus, client):
    await client.post("/api/sources", json={"url": "https://example.org/c?api_key=hunter2"}, headers=BEARER)
    ((key, source),) = (await SOURCES.all(bus)).items()
    doubt = Shrinkage(since=datetime.now(UTC), missing=90, readings=1, readings_needed=3)
    await READINGS.put(bus, key, Reading(location=source.location, shrinkage=doubt))
    listed = await client.get("/api/sources")
    assert (listed.json()["items"][0]["inDoubt"]["missing"], "hunter2" in listed.text) == (90, False)


async def test_the_files_of_the_page_are_served_from_every_folder(client):
    folder = Path(service.__file__).with_name("web")
    for path in (one for one in folder.rglob("*") if one.is_file()):
        assert (await client.get(f"/web/{path.relative_to(folder)}")).content == path.read_bytes()
    assert (await client.get("/badge.js")).headers["content-type"] == "text/javascript; charset=utf-8"


async def test_other_origins_may_read_and_pages_carry_a_policy(client):
    for path in ("/", "/badge.js", "/api/changes", "/nothing"):
        headers = (await client.get(path)).headers
        assert headers["access-control-allow-origin"] == "*"
        assert headers["content-security-policy"].startswith("default-src 'none'")
    preflight = await client.options("/api/changes/stream", headers={"Access-Control-Request-Method": "GET"})
    assert "Last-Event-ID" in preflight.headers["access-control-allow-headers"]


def test_a_port_in_use_is_named():
    with service.listen("127.0.0.1", 0) as taken, pytest.raises(DisthealthError, match=r"in use.*--port"):
        service.listen(*taken.getsockname())
