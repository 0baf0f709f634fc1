"""The docs say what the product does."""

import re
from pathlib import Path
from typing import get_args

import pytest
import typer.main

from disthealth.documents import Outcome
from disthealth_cli.main import app
from disthealth_core.messages.outcomes import AWAITING_PARSE, MEANINGS
from scripts import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
OPTIONS = [option for command in COMMANDS.values() for option in command.params if option.param_type_name == "option"]


def test_the_reference_follows_from_the_declarations():
    assert reference.PAGE.read_text() == reference.page(), "Run `make docs`."


def test_every_option_is_also_a_variable():
    assert [one.envvar for one in OPTIONS] == [
        "DISTHEALTH" + one.opts[0][1:].replace("-", "_").upper() for one in OPTIONS
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for name, rest in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?disthealth ([a-z-]+)([^|#\n]*)", text, re.MULTILINE):
        if name in COMMANDS:
            known = {flag for option in COMMANDS[name].params for flag in (*option.opts, *option.secondary_opts)}
            assert set(re.findall(r" (--[a-z-]+)", rest)) <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_and_headings_that_a_page_names_exist(page):
    text = page.read_text()
    assert [
        path for path in re.findall(r"`((?:services|shared|cli)/[\w/.-]+)`", text) if not (ROOT / path).exists()
    ] == []
    for target, anchor in re.findall(r"\]\(([\w/.-]+\.md)?#([^)]+)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_example_of_the_rule_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/rule.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["verdict"].reason == "parse-error"


def test_every_outcome_has_a_meaning():
    assert set(get_args(Outcome)) - set(MEANINGS) == {"ok"}


def test_every_warning_that_the_source_gives_has_a_meaning():
    source = "".join(file.read_text() for part in ("shared", "services", "cli") for file in (ROOT / part).rglob("*.py"))
    given = set(re.findall(r'(?:\bcode=|warn\w*\(\s*)"([a-z]+(?:-[a-z]+)+)"', source))
    assert len(given) > 20
    assert given - set(MEANINGS) == set()


def test_every_meaning_is_still_in_use():
    files = (file for part in ("shared", "services", "cli") for file in (ROOT / part).rglob("*.py"))
    source = "".join(file.read_text() for file in files if file.name != "outcomes.py")
    assert [code for code in MEANINGS if f'"{code}"' not in source and code != AWAITING_PARSE] == []
