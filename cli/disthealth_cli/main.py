"""The `disthealth` command. It exits 0 when all is fine, 1 when it found errors, and 2 when it could not run."""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from disthealth_cli.commands import checking, history, maintenance, notices, report, running, sources, state
from disthealth_cli.options import with_options

app = typer.Typer(
    help="Tells whether the data in a catalogue can really be used.\n\n"
    "Every option is also a variable: --allow-private is DISTHEALTH_ALLOW_PRIVATE=true.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Rich's help takes longer to load than the rest of the command.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "list": checking.list_sources,
    "check": checking.check,
    "up": running.up,
    "run": running.run,
    "add": sources.add,
    "remove": sources.remove,
    "sources": sources.sources,
    "recheck": state.recheck,
    "status": state.status,
    "watch": state.watch,
    "set-aside": state.set_aside,
    "report": report.report,
    "incidents": notices.incidents,
    "trial-notice": notices.trial_notice,
    "preview-mail": notices.preview_mail,
    "export": history.export,
    "replay": history.replay,
    "audit": history.audit,
    "backup": maintenance.backup,
    "restore": maintenance.restore,
    "repair": maintenance.repair,
    "erase": maintenance.erase,
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"disthealth {version('disthealth')}")
        raise typer.Exit


@app.callback()
def _disthealth(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


for name, command in COMMANDS.items():
    app.command(name)(with_options(command))


def main() -> None:
    try:
        try:
            app(prog_name="disthealth")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"Error: cannot write the output: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
