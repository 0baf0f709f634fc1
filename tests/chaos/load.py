"""The world around the system: hosts whose files keep changing, a catalogue, and outside producers."""

import asyncio
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

from disthealth_core.bus import names
from disthealth_core.messages.events import encode
from tests.support.events import NT, declaration, probed
from tests.support.site import Page
from tests.support.system import catalogue

PER_HOST = 2
GRACE_S = 1.5
_FILES_PER_HOST = 5
# Slow enough that each host always has more waiting than its limit allows.
_ANSWER_S = 0.4
_TRIPLE = b"<urn:s> <urn:p> <urn:o> .\n"
_MODIFIED = "2026-01-05T10:00:00.000Z"


class Load:
    def __init__(self, sites, source, witness, random):
        self._source, self._witness, self._random = source, witness, random
        self._files = {f"{site.url}/{n}.nt": (site, f"/{n}.nt") for site in sites for n in range(_FILES_PER_HOST)}
        # Nothing is ever wrong with the first host, and nobody outside reports on it.
        self.healthy_site, *self._unsteady_sites = sites
        self._unsteady = [url for url, (site, _) in self._files.items() if site is not self.healthy_site]
        # The catalogue drops and declares the first file of each other host again and again.
        self._passing = [url for url in self._unsteady if url.endswith("/0.nt")]
        self.lasting = [url for url in self._unsteady if url not in self._passing]
        self._versions, self._outcomes, self._fingerprints = count(1), count(1), {}
        self._down = None
        self.calm()

    def __len__(self):
        return len(self._files)

    def calm(self):
        """Every file is declared and valid, and has a fingerprint that nobody has spoken of."""
        for url in self._files:
            self._serve(url, _TRIPLE)
        self._declare(self._files)

    @contextmanager
    def outage(self, random):
        """One host answers 503 to everything."""
        site = random.choice(self._unsteady_sites)
        site.pages = dict.fromkeys(site.pages, Page(status=503))
        self._down = site
        try:
            yield
        finally:
            self._down = None
            for url in self._unsteady:
                if self._files[url][0] is site:
                    self._serve(url, _TRIPLE)

    async def keep_changing(self):
        while True:
            await asyncio.sleep(0.25)
            url = self._random.choice(self._unsteady)
            site, path = self._files[url]
            if site is self._down:
                continue
            match self._random.choice(["valid"] * 4 + ["broken", "page", 404, 503, 429, "catalogue"]):
                case "valid":
                    self._serve(url, _TRIPLE)
                case "broken":
                    self._serve(url, _TRIPLE + b"not a triple\n")
                case "page":
                    site.pages[path] = Page(b"<!doctype html><p>Moved", "text/html", delay_s=_ANSWER_S)
                case "catalogue":
                    self._declare(one for one in self._files if one not in self._passing or self._random.random() < 0.6)
                case status:
                    site.pages[path] = Page(status=status, headers={"Retry-After": "1"}, delay_s=_ANSWER_S)

    async def keep_producing(self):
        while True:
            await asyncio.sleep(0.2)
            await self.send_outcome()
            await self.send_probe()

    async def send_outcome(self, fingerprint=None):
        url, marker = self._random.choice(self.lasting), f"Outside importer, report {next(self._outcomes)}."
        outcome = {"url": url, "fingerprint": fingerprint or self._fingerprints[url], "error": marker}
        outcome["outcome"] = self._random.choice(["failed", "failed", "aborted"])
        await self._witness.send(names.IMPORT_OUTCOME, json.dumps(outcome).encode())
        self._witness.outcomes.add(marker)

    async def send_probe(self, late_s=0):
        url = self._random.choice(self.lasting)
        event = probed(
            declaration(url),
            self._random.choice(["ok", "ok", "server-error", "content-type-mismatch"]),
            fingerprint=self._random.choice([self._fingerprints[url], "old"]),
            valid=self._random.choice([True, False, None]),
            grace_s=GRACE_S,
        )
        document = json.loads(encode(event)) | {"time": (datetime.now(UTC) - timedelta(seconds=late_s)).isoformat()}
        await self._witness.send(names.event_subject(event), json.dumps(document).encode())

    def _serve(self, url, content):
        site, path = self._files[url]
        # Padded, so that no two versions have one size, which would give them one fingerprint.
        body = content.ljust(2 * len(_TRIPLE) + next(self._versions), b"\n")
        site.pages[path] = Page(body, NT, delay_s=_ANSWER_S)
        self._fingerprints[url] = f"{_MODIFIED}|{len(body)}"

    def _declare(self, urls):
        draft = self._source.with_suffix(".draft")
        draft.write_text(catalogue(*((url, NT) for url in urls)))
        draft.replace(self._source)
