"""The entry point of the installed command. It keeps the start short, so that --help answers at once."""

import gc
import sys


def main() -> None:
    # Modules live as long as the process, so the collector would search them in vain: while they load, and at the end.
    gc.disable()
    from disthealth_cli import main as command_line

    gc.freeze()
    gc.enable()
    app = command_line.app
    # Typer builds every option of every command before it reads the arguments.
    app.registered_commands = [
        command for command in app.registered_commands if [command.name] == sys.argv[1:2]
    ] or app.registered_commands
    # It checks any value but True and False with pydantic, which takes as long to load as all the rest.
    app.info.context_settings = {**(app.info.context_settings or {}), "default_map": {"help": False}}
    command_line.main()
