"""For tests of the probe alone. With a sampler for the whole module, its tests share one parser's process."""

import pytest
import pytest_asyncio
from msgspec.structs import replace

from disthealth_cli.check.targets import declared_url
from disthealth_core.http.samples import sampling
from disthealth_core.settings import WebSettings
from disthealth_probe.probe import NOTHING_KNOWN, probe

IN_ONE_LOOP = pytest.mark.asyncio(loop_scope="module")


def sampler_for_module():
    @pytest_asyncio.fixture(scope="module", loop_scope="module")
    async def shared_sampler():
        async with sampling(WebSettings(allow_private=True, timeout_s=20)) as started:
            yield started

    return shared_sampler


def prober(site, shared_sampler):
    """Serves the page at every path that has none, and probes one."""

    async def run(path, page, media_type=None, known=NOTHING_KNOWN, memory=None, sampler=shared_sampler, **declared):
        site.pages["*"] = page
        declaration = replace(declared_url(site.url + path, media_type)[0], **declared)
        return await probe(sampler, declaration, None, known, memory=memory)

    return run


def summary(report):
    """The verdict or else the outcome; then the codes of the warnings."""
    verdict = report.verdict and (report.verdict.reason or "valid")
    return " ".join([verdict or report.observation.outcome, *(one.code for one in report.observation.warnings)])
