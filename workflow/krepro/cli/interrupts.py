"""Ctrl-C. Every step of krepro may be cut short, so ending at once loses nothing."""

import contextlib
import os
import signal
import sys

INTERRUPTED = 130
_SECONDS_TO_CLEAN_UP = 3

_has_come = False


def has_come() -> bool:
    """What goes wrong from then on is its doing, and no news."""
    return _has_come


def clean_up_on_ctrl_c() -> None:
    """The command may unwind for a moment. It ends even if it hangs there, or swallows the exception."""
    _handle(_unwind)


def end_on_ctrl_c() -> None:
    _handle(_end)


def wait_on_ctrl_c() -> None:
    """For Snakemake, which has to cancel its jobs. A second Ctrl-C ends it."""
    _handle(_raise)


def exit_if_it_came() -> None:
    if _has_come:
        _end()


def _handle(handler: "signal._HANDLER") -> None:
    """A job in the background ignores Ctrl-C, and must go on doing so."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        with contextlib.suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGINT, handler)


def _unwind(*_: object) -> None:
    import threading

    deadline = threading.Timer(_SECONDS_TO_CLEAN_UP, _end)
    deadline.daemon = True
    deadline.start()
    _raise()


def _raise(*_: object) -> None:
    import threading

    global _has_come
    _has_come = True
    signal.signal(signal.SIGINT, _end)
    sys.excepthook = _say_nothing
    sys.unraisablehook = _say_nothing
    threading.excepthook = _say_nothing
    raise KeyboardInterrupt


def _say_nothing(*_: object) -> None:
    pass


def _end(*_: object) -> None:
    os._exit(INTERRUPTED)
