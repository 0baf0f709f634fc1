"""A policy and robots.txt in a running monitor."""

from tests.support.samples import NT, SMALL
from tests.support.site import Page
from tests.support.system import System
from tests.support.waiting import eventually


def test_a_changed_policy_takes_effect_long_before_the_next_probe_is_due(site, tmp_path):
    def found():
        return {name: (one["label"], one["note"]) for name, one in system.statuses().items()}

    site.pages |= {
        "/robots.txt": Page(b"User-agent: disthealth\nDisallow: /closed"),
        "/keyed": lambda asked: Page(SMALL, NT) if asked.headers["X-Key"] == "hunter2" else Page(status=401),
        "/skipped": Page(SMALL, NT),
    }
    policy = tmp_path / "policy.toml"
    policy.write_text('[[rule]]\nurls = "*/skipped"\nskip = true\n')
    entries = [(f"{site.url}/{name}", NT) for name in ("skipped", "gone", "keyed", "closed")]
    unchecked, unreachable, usable = ("unchecked", None), ("unreachable", None), ("usable", None)
    with System(tmp_path, *entries, interval="24h", policy=policy) as system:
        eventually(found, {"skipped": unchecked, "gone": unreachable, "keyed": unreachable, "closed": unchecked})
        assert sorted(asked.path for asked in site.asked) == ["/gone", "/keyed", "/robots.txt"]
        policy.write_text(
            '[[rule]]\nurls = "*/gone"\nexcuse = true\nnote = "Back in March"\n'
            f'[[rule]]\nurls = "{site.url}/keyed"\nheaders = {{ X-Key = "hunter2" }}\n'
        )
        excused = ("unchecked", "Back in March")
        eventually(found, {"skipped": usable, "gone": excused, "keyed": usable, "closed": unchecked})
    assert (site.methods("/robots.txt"), site.methods("/closed")) == (["GET"], [])
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == [policy]
