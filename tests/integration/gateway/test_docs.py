"""The examples in the gateway's docs, run against a real gateway."""

import asyncio
import json
import os
import re
import shlex
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
import pytest

from disthealth.documents import Change, Dataset
from tests.integration.gateway.harness import TOKEN, flap
from tests.integration.gateway.test_webhooks import posting
from tests.support.events import declaration
from tests.support.waiting import free_port

ROOT = Path(__file__).parents[3]
SUBSCRIBING = (ROOT / "docs/subscribing.md").read_text()
ARCHIVED = declaration(
    datasets=(Dataset(publisher="City Archives", publisher_iri="https://example.org/id/city-archives"),)
)
LINES = [f"1 usable {ARCHIVED.url}", f"2 unusable {ARCHIVED.url}"]


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", SUBSCRIBING, re.DOTALL)


def command(block, client, receiver_port=None):
    """The documented command, aimed at this test's own ports."""
    own = {":8080": f":{client.base_url.port}", ":9000": f":{receiver_port}", "$DISTHEALTH_TOKEN": TOKEN, "\\\n": ""}
    return shlex.split(re.sub("|".join(map(re.escape, own)), lambda found: own[found[0]], block))


@asynccontextmanager
async def output_of(*arguments, **variables):
    """Gives a function that waits for the next line."""
    process = await asyncio.create_subprocess_exec(
        *arguments, stdout=asyncio.subprocess.PIPE, env=os.environ | variables, cwd=ROOT
    )

    async def line():
        return (await asyncio.wait_for(process.stdout.readline(), 30)).decode().strip()

    try:
        yield line
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


def test_the_python_on_the_page_is_that_of_the_examples_and_the_change_is_a_change():
    examples = "".join(path.read_text() for path in ROOT.glob("examples/subscribe*.py"))
    assert [block in examples for block in blocks("python")] == [True] * 3
    assert msgspec.json.decode(blocks("json")[0], type=Change).data.sequence == 42


@pytest.mark.parametrize(("script", "wanted"), [("subscribe.py", LINES), ("subscribe_nats.py", LINES[1:])])
async def test_subscribing_on_the_bus(broker, bus, rollup, script, wanted):
    await flap(bus, 2, declared=ARCHIVED)
    async with output_of(sys.executable, f"examples/{script}", broker.url) as line:
        assert [await line() for _ in wanted] == wanted


async def test_subscribing_with_curl(bus, client):
    await flap(bus, 2, declared=ARCHIVED)
    async with output_of(*command(blocks("sh")[0], client)) as line:
        lines = [await line() for _ in range(5)]
    assert (lines[3], json.loads(lines[4].removeprefix("data: "))["id"]) == ("id: 2", "2")


async def test_subscribing_with_a_webhook(bus, client):
    port = free_port()
    async with output_of(*command(blocks("sh")[1], client, port)) as line:
        secret = json.loads(await line())["secret"]
    receiver = output_of(sys.executable, "examples/subscribe_webhook.py", str(port), WEBHOOK_SECRET=secret)
    async with receiver as line, posting(bus):
        await flap(bus, 2, declared=ARCHIVED)
        assert [await line(), await line()] == LINES


async def test_the_manual_names_every_route_and_metric(bus, client):
    await flap(bus, 1)
    manual = (ROOT / "docs/http-api.md").read_text() + (ROOT / "docs/catalogues.md").read_text()
    paths = (await client.get("/openapi.json")).json()["paths"]
    routes = [f"`{method.upper()} {path}`" for path, methods in paths.items() for method in methods]
    metrics = re.findall(r"# TYPE disthealth_(\w+)", (await client.get("/metrics")).text)
    assert [name for name in (*routes, *(f"`{metric}" for metric in metrics)) if name not in manual] == []
