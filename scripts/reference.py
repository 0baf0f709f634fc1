"""Writes the tables of docs/reference.md from the declarations. `make docs` runs it, and a test sees that it has."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import typer.main

from disthealth_cli.main import app
from disthealth_core.messages.outcomes import MEANINGS

PAGE = Path(__file__).parents[1] / "docs/reference.md"
_COMMANDS = typer.main.get_command(app).commands  # type: ignore[attr-defined]
_BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def page() -> str:
    tables = {
        "commands": _table("Command | Does", (f"`{name}` | {one.help}" for name, one in _COMMANDS.items())),
        "options": _table("Option | Default | Meaning | Commands", _options()),
        **{kind: _table("Code | Cause", _codes(kind)) for kind in ("error", "warning", "blameless")},
    }
    return _BLOCK.sub(lambda block: block[1] + tables[block[2]] + block[3], PAGE.read_text())


def _options() -> Iterator[str]:
    users: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name, command in _COMMANDS.items():
        for one in command.params:
            if one.param_type_name == "option" and name != "run":
                flags = ", ".join(f"`{flag}`" for flag in (*one.opts, *one.secondary_opts))
                default = "" if one.default in (None, False) else "on" if one.default is True else f"`{one.default}`"
                choices = ", ".join(f"`{word}`" for word in _words_of(one.type_descriptor.annotation))
                users[flags, default, f"{one.help} {choices}".strip()].append(name)
    for row, names in sorted(users.items()):
        yield " | ".join((*row, "most" if len(names) > 6 else ", ".join(names)))


def _words_of(annotation: object) -> list[str]:
    """Those of a closed set of words, also when it is optional."""
    parts = get_args(annotation)
    return [word for part in parts for word in ([part] if isinstance(part, str) else _words_of(part))]


def _codes(kind: str) -> Iterator[str]:
    return (f"`{code}` | {meaning.cause}" for code, meaning in MEANINGS.items() if meaning.kind == kind)


def _table(header: str, rows: Iterable[str]) -> str:
    return "".join(f"| {row} |\n" for row in (header, re.sub(r"\w+", "---", header), *rows))


if __name__ == "__main__":
    PAGE.write_text(page())
