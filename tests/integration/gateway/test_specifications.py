"""The two specifications against what is really served and sent."""

import asyncio
import re
import sys
from pathlib import Path

import jsonschema
import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.follow import read
from tests.integration.gateway.harness import DUMP, TOKEN, flap, happen, serving
from tests.support.events import imported, withdrawn

SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def validate(value, schema, specification):
    jsonschema.validate(value, {**schema, "components": specification["components"]})


async def test_generated_requests_meet_no_server_error_and_no_undescribed_answer(bus, rollup, tmp_path):
    await flap(bus, 2)

    async def scheduler(recheck):
        await recheck.respond(b"")

    await bus.nats.subscribe(names.RECHECK, cb=scheduler)
    # Generated URLs lead nowhere: neither a catalog service nor a notifier runs, and the checker is a fake.
    async with serving(bus) as client:
        process = await asyncio.create_subprocess_exec(
            *(SCHEMATHESIS, "run", f"{client.base_url}/openapi.json", "--url", str(client.base_url)),
            *("--header", f"Authorization: Bearer {TOKEN}", "--checks", CHECKS, "--phases", "fuzzing"),
            *("--exclude-path", "/api/changes/stream", "--seed", "1", "--max-examples", "8"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
        )
        report, _ = await process.communicate()
    assert process.returncode == 0, report.decode()


async def test_answers_about_a_real_distribution_fit_the_openapi_document(bus, client):
    await flap(bus, 2)
    specification = (await client.get("/openapi.json")).json()
    paths = [path for path in specification["paths"] if path.startswith("/api/distributions/{id}")]
    paths.remove("/api/distributions/{id}/recheck")
    assert len(paths) == 4
    for path in paths:
        schema = specification["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validate((await client.get(path.format(id=DUMP.id))).json(), schema, specification)


async def test_messages_on_the_bus_fit_the_asyncapi_document(bus, client):
    await flap(bus, 2)
    await happen(bus, imported(DUMP), withdrawn(DUMP))
    specification = (await client.get("/asyncapi.json")).json()
    for name, stream, count in (("changes", names.CHANGES, 4), ("events", names.EVENTS, 5)):
        channel = specification["channels"][name]
        payloads = [specification["components"]["messages"][message]["payload"] for message in channel["messages"]]
        entries = [entry async for batch in read(bus, stream) for entry in batch]
        assert len(entries) == count
        for entry in entries:
            assert re.fullmatch(re.sub(r"{\w+}", r"\\w+", channel["address"]), entry.subject)
            validate(msgspec.json.decode(entry.payload), {"oneOf": payloads}, specification)
