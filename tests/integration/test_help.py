"""--help is quick because of what it leaves unloaded."""

import subprocess
import sys

import pytest

from disthealth_cli.main import COMMANDS
from tests.support.system import disthealth

PROGRAM = """
import sys
before = set(sys.modules)
from disthealth_cli.start import main
try:
    main()
finally:
    print(*set(sys.modules) - before, file=sys.stderr)
"""
NEEDED = {"annotated_doc", "msgspec", "shellingham", "typer", "typing_extensions"}
HEAVY = {"asyncio", "email", "http", "sqlite3", "ssl", "tomllib", "xml", "zipfile"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_only_what_it_needs(command):
    ran = subprocess.run([sys.executable, "-c", PROGRAM, *command.split(), "--help"], capture_output=True, text=True)
    loaded = {name.partition(".")[0] for name in ran.stderr.split() if not name.startswith(("disthealth", "_"))}
    assert (ran.returncode, ran.stdout.startswith(f"Usage: disthealth {command}")) == (0, True)
    assert loaded - (sys.stdlib_module_names - HEAVY) - NEEDED == set()


def test_the_installed_command_lists_every_command_and_suggests_one_for_a_slip():
    listed = disthealth("--help").stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed] == list(COMMANDS)
    assert "Did you mean 'check'" in disthealth("chekc").stderr
