import os

import pytest
from hypothesis import settings

from disthealth_core.http.samples import sampling
from disthealth_core.settings import WebSettings
from tests.support.broker import Broker, bus_of
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests talk to their own loopback servers, whatever the developer's shell has set.
for name in list(os.environ):
    if name.startswith("DISTHEALTH_") or name.lower().endswith("_proxy"):
        del os.environ[name]


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "nats") as started:
        yield started


@pytest.fixture
async def bus(broker):
    async with bus_of(broker) as connection:
        yield connection


@pytest.fixture
def site():
    with Site() as started:
        yield started


@pytest.fixture
async def sampler():
    async with sampling(WebSettings(allow_private=True, timeout_s=20)) as started:
        yield started
