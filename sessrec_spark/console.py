"""Results go to stdout; progress and warnings go to stderr. Users' text is never markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

PIPED_WIDTH = 200  # a pipe has no width to respect, and a squeezed table hides digits

TaskCounter = Callable[[], tuple[int, int | None]]
_count_tasks: TaskCounter | None = None


def _console(*, stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def show(result: RenderableType = "") -> None:
    _console(stderr=False).print(result, soft_wrap=isinstance(result, str))


def show_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    labels: int = 1,
    breaks: Sequence[int] = (),
) -> None:
    """Print a table whose first `labels` columns are words, and whose others are figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for number, name in enumerate(header):
        table.add_column(
            Text(name), justify="left" if number < labels else "right", overflow="fold"
        )
    for number, row in enumerate(rows, start=1):
        table.add_row(*map(Text, row), end_section=number in breaks)
    show(table)
    show()


def note(message: str) -> None:
    _console(stderr=True).print(message, soft_wrap=True)


def warn(message: str) -> None:
    _console(stderr=True).print(Text.assemble(("warning: ", "yellow"), message), soft_wrap=True)


def fail(message: str) -> None:
    _console(stderr=True).print(Text.assemble(("error: ", "bold red"), message), soft_wrap=True)


def follow_tasks(counter: TaskCounter | None) -> None:
    """Fill the progress bars from `counter`, which gives the tasks done and their total."""
    global _count_tasks
    _count_tasks = counter


class _TaskBar(Progress):
    def get_renderable(self) -> RenderableType:
        if _count_tasks is not None:
            for task in self.tasks:
                task.completed, task.total = _count_tasks()
        return super().get_renderable()


@contextmanager
def step(description: str) -> Iterator[None]:
    """Announce long work: a live bar on a terminal, one plain line otherwise. Do not nest."""
    console = _console(stderr=True)
    if not console.is_terminal:
        note(f"{description}...")
        yield
        return
    started = time.monotonic()
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn()
    with _TaskBar(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        bar.add_task(description, total=None)
        yield
    console.print(f"{description} ({time.monotonic() - started:.1f} s)", style="dim")
