"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int, int | None], None]


@contextmanager
def progress(title: str, details: Callable[[], list[str]] = list, *, quiet: bool = False) -> Iterator[Advance]:
    """A bar on a terminal, and nothing elsewhere. `details` gives lines to show under it."""
    if quiet or not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console, RenderableType
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
    from rich.text import Text

    class Bar(Progress):
        def get_renderables(self) -> Iterator[RenderableType]:
            yield from super().get_renderables()
            yield from (Text(line, style="dim", no_wrap=True, overflow="ellipsis") for line in details())

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def counting(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A progress bar that is told how many more messages are done."""
    done = 0
    with progress(title) as show:

        def advance(more: int) -> None:
            nonlocal done
            done += more
            show(done, total)

        yield advance
