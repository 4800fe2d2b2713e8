"""Show long work: one bar on a terminal, a few lines in a log, or with `--verbose` every item."""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from krepro.cli import log
from krepro.cli.output import ERASE_LINE, has_a_terminal, tell
from krepro.model.progress import Progress, Standing, Step
from krepro.reports import progress as layout

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BETWEEN_LINES = 5
_MOST_LINES = 10
_SECONDS_REMEMBERED = 60  # the time left follows the speed over so long


@contextlib.contextmanager
def shown(title: str, *, is_verbose: bool) -> Iterator[Progress]:
    """For work in this process."""
    standing: Standing | None = None

    def progress(step: Step) -> None:
        nonlocal standing
        tell_step(step, is_verbose=is_verbose)
        failed = (standing.failed if standing else 0) + step.has_failed
        standing = Standing(step.done, step.total, failed, step.done / step.total)

    with contextlib.nullcontext() if is_verbose else watching(title, lambda: standing):
        yield progress


def tell_step(step: Step, *, is_verbose: bool) -> None:
    """The file of `--log` gets every item."""
    (tell if is_verbose else log.add)(layout.step_line(step))


@contextlib.contextmanager
def watching(title: str, look: Callable[[], Standing | None]) -> Iterator[None]:
    """For work anywhere. `look` gives None while there is nothing to show."""
    display = _Display(title)
    has_ended = threading.Event()

    def watch() -> None:
        with contextlib.suppress(OSError):  # a terminal that has gone must not end the work
            while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
                display.show(look(), time.monotonic())
            display.show(None, time.monotonic())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


class _Display:
    def __init__(self, title: str) -> None:
        self._title = title
        self._has_a_terminal = has_a_terminal()
        self._shares: deque[tuple[float, float]] = deque()  # each with its time
        self._drawn = ""
        self._last_line = (time.monotonic(), 0.0)

    def show(self, standing: Standing | None, now: float) -> None:
        if standing is None or standing.done == standing.total:
            self._draw("")
            return
        left = self._seconds_left(standing.share, now)
        if self._has_a_terminal:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            self._draw(layout.bar(self._title, standing, left, columns))
            return
        then, share = self._last_line
        if now - then >= _SECONDS_BETWEEN_LINES and abs(standing.share - share) >= 1 / _MOST_LINES:
            self._last_line = (now, standing.share)
            tell(layout.log_line(self._title, standing, left))

    def _seconds_left(self, share: float, now: float) -> float | None:
        """From the first item on, so that neither a slow start nor a full cache counts."""
        shares = self._shares
        if shares and share < shares[-1][1]:  # a new part of the work has begun
            shares.clear()
        if share and not (shares and share == shares[-1][1]):
            shares.append((now, share))
        while len(shares) > 2 and now - shares[0][0] > _SECONDS_REMEMBERED:
            shares.popleft()
        if len(shares) < 2:
            return None
        then, earlier = shares[0]
        return (1 - share) * (now - then) / (share - earlier)

    def _draw(self, text: str) -> None:
        """The cursor stays at the line's start, so any other output takes the bar's place."""
        if text != self._drawn:
            self._drawn = text
            os.write(sys.stderr.fileno(), f"{ERASE_LINE}{text}\r".encode())
