import pytest

from disthealth_notifier.mail import rounds
from disthealth_notifier.notices import targets
from disthealth_rollup import service as rollup_service
from tests.integration.notifier.harness import Chat, Register
from tests.support.services import running


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for module in (rounds, targets):
        monkeypatch.setattr(module, "RETRY_S", (0.02, 0.05))


@pytest.fixture
async def register(bus, tmp_path):
    made = Register(bus)
    async with running(rollup_service.run(bus, tmp_path / "snapshot")), made.scheduling():
        yield made


@pytest.fixture
def chat():
    with Chat() as started:
        yield started
