"""Which distributions a command is about."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from disthealth_core.messages.queries import Filters

NO_SUCH_PUBLISHER = "Nothing matches. --publisher takes the IRI or the exact name; --search takes a part of it."
_Label = Literal["usable", "reachable", "invalid", "unreachable", "changed", "unchecked"]


@dataclass(frozen=True, kw_only=True)
class ScopeOptions:
    publisher: Annotated[str | None, typer.Option(help="Only this publisher, by its IRI or its exact name.")] = None
    dataset: Annotated[str | None, typer.Option(metavar="IRI", help="Only this dataset.")] = None
    # The first name gives the variable, and DISTHEALTH_HOST is the address that the gateway listens on.
    on_host: Annotated[
        str | None,
        typer.Option("--on-host", "--host", metavar="HOST", help="Only this host, with its port if it has one."),
    ] = None
    media_type: Annotated[str | None, typer.Option(help="Only this format, such as text/csv.")] = None
    source: Annotated[str | None, typer.Option(help="Only what this source declares, as `sources` names it.")] = None
    search: Annotated[
        str | None, typer.Option(help='Only with these words or "phrases" in the URL, title or publisher.')
    ] = None

    def filters(self, **more: object) -> "Filters":
        import msgspec

        from disthealth_core.messages.queries import Filters

        named = {"publisher": self.publisher, "dataset": self.dataset, "host": self.on_host, "source": self.source}
        given = {**named, "format": self.media_type, "q": self.search, **more}
        try:
            filters = msgspec.convert({name: value for name, value in given.items() if value != ""}, Filters)
            msgspec.json.encode(filters)
        except UnicodeEncodeError:
            raise typer.BadParameter("a filter is not valid UTF-8.") from None
        except msgspec.ValidationError as error:
            raise typer.BadParameter(f"a filter cannot be used: {error}.") from None
        return filters


@dataclass(frozen=True, kw_only=True)
class ConditionOptions:
    state: Annotated[Literal["usable", "unusable", "unknown"] | None, typer.Option(help="Only this state.")] = None
    label: Annotated[_Label | None, typer.Option(help="Only this label.")] = None
    problem: Annotated[str | None, typer.Option(help="Only this problem, such as not-found or parse-error.")] = None
    outcome: Annotated[str | None, typer.Option(help="Only those whose latest probe ended so, such as ok.")] = None
    failing: Annotated[
        bool | None, typer.Option("--failing/--not-failing", help="Only those that fail within grace, or the others.")
    ] = None
