"""Show work that lasts, and say when it waits for the compiler."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

DELAY = 1.0  # seconds, before which nothing is shown

_lock = threading.RLock()
_compilations: list[None] = []


class _Display:
    """One bar for each piece of work in any thread. It is gone when the last one ends."""

    current: "_Display | None" = None

    def __init__(self, console: Any) -> None:
        from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        name = TextColumn("{task.description}", markup=False)
        bar, share, _ = Progress.get_default_columns()[1:]
        columns = name, bar, share, MofNCompleteColumn(), TimeElapsedColumn()
        self.bars = Progress(
            *columns,
            TextColumn("{task.fields[state]}"),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self.timer = threading.Timer(DELAY, self._start)
        self.timer.start()

    def _start(self) -> None:
        with _lock:
            if self is _Display.current:
                self.bars.start()

    def __str__(self) -> str:
        return "compiling" if _compilations else ""


@contextmanager
def compiling() -> Iterator[None]:
    """Mark the time that a program takes to compile."""
    _compilations.append(None)
    try:
        yield
    finally:
        _compilations.pop()


@contextmanager
def counting(name: str, total: int, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts finished replicates, for a terminal or a notebook to show."""
    if not shown or (console := _console()) is None:
        yield lambda _: None
        return
    with _lock:
        display = _Display.current = _Display.current or _Display(console)
        title = "".join(filter(str.isprintable, name))
        row = display.bars.add_task(title, total=total, state=display)
    try:
        yield lambda count: display.bars.advance(row, count)
    finally:
        with _lock:
            display.bars.remove_task(row)
            if display is _Display.current and not display.bars.tasks:
                hide()


def hide() -> None:
    """Take the bars down, and give the terminal its cursor back."""
    with _lock:
        if display := _Display.current:
            _Display.current = None
            display.timer.cancel()
            if display.bars.live.is_started:
                display.bars.stop()


def _console() -> Any:
    from rich.console import Console

    console = Console(stderr=True)
    # Without ipywidgets, a notebook would show a warning in place of the bar.
    able = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    return console if able else None
