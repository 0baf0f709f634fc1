import asyncio
import threading

import pytest

from disthealth_catalog import service
from disthealth_catalog.settings import SourceLimits
from disthealth_core.http.web import Web
from disthealth_core.sandbox.pool import Sandbox
from disthealth_core.settings import WebSettings
from disthealth_rollup import service as rollup
from tests.support.services import running


class SharedParser:
    """One parser's process for all tests, since starting one takes longer than most readings. It notes each call."""

    def __init__(self):
        self.loop, self.sandbox, self.calls = asyncio.new_event_loop(), Sandbox(1, 10**9), []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def call(self, function, *arguments, cpu_s):
        self.calls.append(function.__name__)
        calling = self.sandbox.call(function, *arguments, cpu_s=cpu_s)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(calling, self.loop))


@pytest.fixture(scope="package")
def shared_parser():
    parser = SharedParser()
    (thread := threading.Thread(target=parser.loop.run_forever)).start()
    yield parser
    asyncio.run_coroutine_threadsafe(parser.sandbox.__aexit__(), parser.loop).result()
    parser.loop.call_soon_threadsafe(parser.loop.stop)
    thread.join()
    parser.loop.close()


@pytest.fixture(autouse=True)
def parser(shared_parser, monkeypatch):
    monkeypatch.setattr("disthealth_catalog.reader.Sandbox", lambda *_: shared_parser)
    monkeypatch.setattr("disthealth_catalog.reader._PAUSE_S", 0)
    monkeypatch.setattr("disthealth_catalog.loading._FIRST_WAIT_S", 0.01)
    shared_parser.calls.clear()
    return shared_parser


@pytest.fixture
def saved(tmp_path):
    def save(content, name="catalogue"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
async def catalog(bus, tmp_path):
    """Starts the service. It reads a source only when that is added."""
    async with Web(WebSettings(allow_private=True)) as web, running(rollup.run(bus, tmp_path / "state")):
        yield lambda: running(service.run(bus, web, SourceLimits(), 3600))
