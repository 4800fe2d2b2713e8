"""Show long work: a bar on a terminal, a few lines in a log, or with `--verbose` every item."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NoReturn

from krepro.cli import log
from krepro.cli.output import ERASE_LINE, has_a_terminal, print_status
from krepro.model.progress import Progress, ProgressSnapshot, Step

if TYPE_CHECKING:
    from tqdm import tqdm

_SECONDS_BETWEEN_POLLS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 5
_SHARE_BETWEEN_LOG_LINES = 0.1
_WIDEST_LINE = 80


@contextlib.contextmanager
def show_progress(title: str, *, is_verbose: bool) -> Iterator[Progress]:
    """Show the progress of work in this process, which calls the yielded function for each item."""
    snapshot: ProgressSnapshot | None = None

    def on_step(step: Step) -> None:
        nonlocal snapshot
        print_step(step, is_verbose=is_verbose)
        failed = (snapshot.failed if snapshot else 0) + step.has_failed
        snapshot = ProgressSnapshot(step.done, step.total, failed, step.done / step.total)

    with contextlib.nullcontext() if is_verbose else poll_progress(title, lambda: snapshot):
        yield on_step


def print_step(step: Step, *, is_verbose: bool) -> None:
    """Write a finished item's line to the file of `--log`, and to stderr if verbose."""
    done = str(step.done).rjust(len(str(step.total)))
    line = f"[{done}/{step.total}] {step.event:8} {step.label}"
    if is_verbose:
        print_status(line)
    else:
        log.write_line(line)


@contextlib.contextmanager
def poll_progress(title: str, poll: Callable[[], ProgressSnapshot | None]) -> Iterator[None]:
    """Show the progress of work in any process. `poll` returns None while there is none to show."""
    has_ended = threading.Event()

    def watch() -> None:
        # Neither a closed terminal nor a light install, which lacks tqdm, may end the work.
        with contextlib.suppress(OSError, ModuleNotFoundError):
            meter = _Meter(title)
            while not has_ended.wait(_SECONDS_BETWEEN_POLLS):
                meter.update(poll())
            meter.update(None)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


class _Meter:
    """A tqdm bar that starts with the first finished item, and again with each phase of the work."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._bar: tqdm[NoReturn] | None = None

    def update(self, snapshot: ProgressSnapshot | None) -> None:
        """Show how far the work is, or remove the bar if nothing is in progress."""
        if snapshot is None or snapshot.done in (0, snapshot.total):
            self._close()
            return
        if self._bar is not None and snapshot.share < self._bar.n:
            self._close()
        counts = f"{snapshot.done:,} of {snapshot.total:,}"
        if snapshot.failed:
            counts += f", {snapshot.failed:,} FAILED"
        if self._bar is None:
            self._bar = _new_bar(self._title, counts, snapshot.share)
        self._bar.set_description_str(counts, refresh=False)
        if snapshot.share > self._bar.n:
            self._bar.update(snapshot.share - self._bar.n)

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _new_bar(title: str, counts: str, share: float) -> "tqdm[NoReturn]":
    """Return a bar that counts the share of the work from 0 to 1, since items differ in cost."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # that thread would print more often than the limits below allow
    tqdm.set_lock(threading.RLock())  # tqdm's own lock needs a named semaphore
    if has_a_terminal():
        layout = f"{title} [{{bar}}] {{desc}}, {{remaining}} left"
        # A line that wraps cannot be redrawn.
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or _WIDEST_LINE
        width, seconds, least_share = min(columns - 1, _WIDEST_LINE), 0, 0.0
        smoothing = 0.01
    else:
        layout = f"{title}: {{desc}}, {{remaining}} left"
        width, seconds = _WIDEST_LINE, _SECONDS_BETWEEN_LOG_LINES
        least_share = _SHARE_BETWEEN_LOG_LINES
        smoothing = 0.7
    return tqdm(
        desc=counts,
        total=1,
        initial=share,
        file=_BarOutput(),
        bar_format=layout,
        ascii="-#",
        ncols=width,
        mininterval=seconds,
        delay=seconds,
        miniters=least_share,
        smoothing=smoothing,  # the weight of the latest update, so that recent speed counts most
        leave=False,
    )


class _BarOutput(io.StringIO):
    """The stream to which tqdm writes. It redraws a line of a terminal, or adds a line to a log."""

    def write(self, text: str) -> int:
        line = text.strip()
        if has_a_terminal():
            # The cursor returns to the line's start, so that any other output replaces the bar.
            os.write(sys.stderr.fileno(), f"{ERASE_LINE}{line}\r".encode())
        elif line:
            print_status(line)
        return len(text)
