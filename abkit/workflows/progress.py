"""Progress bars on stderr for long work."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from abkit.names import printable
from recommenders.policy import Progress, silent


@contextmanager
def progress_bars(wanted: bool) -> Iterator[Progress]:
    """A bar for each stage, or in a log a line, from when it reports that it is under way."""
    console = Console(stderr=True, markup=False)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        refresh_per_second=4,
    )
    tasks: dict[str, bars.TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            if done == total:
                return
            tasks[stage] = display.add_task(printable(stage), total=total, completed=done)
            if console.is_interactive:
                display.start()
            else:
                console.print(f"{printable(stage)}...")
        display.update(tasks[stage], completed=done)

    try:
        yield show if wanted else silent
    finally:
        if display.live.is_started:
            display.stop()
