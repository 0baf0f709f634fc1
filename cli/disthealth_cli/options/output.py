"""How results are shown."""

from typing import Annotated, Literal

import typer

ShowAll = Annotated[bool, typer.Option("--all", help="List every distribution in the table, not ten of each group.")]


TableOrJson = Annotated[Literal["table", "json"], typer.Option("--format", help="The output.")]
