"""What `compare` shows while it works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from dgl_runner.measure.progress import Show, Standing


@contextmanager
def display(plain: Callable[[str], str]) -> Iterator[tuple[Callable[[str], None], Show | None]]:
    """Gives what says a line, and in a terminal what moves the bar."""
    if not sys.stderr.isatty():
        yield (lambda line: print(plain(line), file=sys.stderr)), None
        return
    columns = TimeElapsedColumn(), BarColumn(), TextColumn("{task.description}")
    # Seldom redrawn, since that takes a core from the benchmarks.
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
        task = bar.add_task("Getting ready.", total=None)

        def show(standing: Standing) -> None:
            whole = standing.seconds_spent + standing.seconds_left
            bar.update(task, description=str(standing), completed=standing.seconds_spent, total=whole + 1)

        yield (lambda line: bar.console.print(Text(plain(line)), soft_wrap=True)), show
