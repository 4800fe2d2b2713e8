"""Handle Ctrl-C. Every step of krepro is safe to interrupt, so exiting at once loses nothing."""

import contextlib
import os
import signal
import sys

INTERRUPTED = 130
_SECONDS_TO_CLEAN_UP = 3

_was_interrupted = False


def was_interrupted() -> bool:
    """Return whether Ctrl-C was pressed. Later errors follow from that, and need no report."""
    return _was_interrupted


def clean_up_on_ctrl_c() -> None:
    """Make Ctrl-C raise KeyboardInterrupt, and exit a few seconds later if the cleanup hangs."""
    _install(_raise_with_deadline)


def exit_on_ctrl_c() -> None:
    """Make Ctrl-C exit the process at once."""
    _install(_exit)


def raise_on_ctrl_c() -> None:
    """Make Ctrl-C raise KeyboardInterrupt with no deadline, so that Snakemake can cancel its jobs.

    A second Ctrl-C exits at once.
    """
    _install(_raise)


def exit_if_interrupted() -> None:
    """Exit with the code for Ctrl-C, if it was pressed."""
    if _was_interrupted:
        _exit()


def _install(handler: "signal._HANDLER") -> None:
    """Install a handler for SIGINT, unless the signal is ignored, as it is in a background job."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        with contextlib.suppress(ValueError):  # only the main thread may install a handler
            signal.signal(signal.SIGINT, handler)


def _raise_with_deadline(*_: object) -> None:
    import threading

    deadline = threading.Timer(_SECONDS_TO_CLEAN_UP, _exit)
    deadline.daemon = True
    deadline.start()
    _raise()


def _raise(*_: object) -> None:
    """Raise KeyboardInterrupt, and silence the tracebacks of whatever fails as a result."""
    import threading

    global _was_interrupted
    _was_interrupted = True
    signal.signal(signal.SIGINT, _exit)
    sys.excepthook = _ignore
    sys.unraisablehook = _ignore
    threading.excepthook = _ignore
    raise KeyboardInterrupt


def _ignore(*_: object) -> None:
    pass


def _exit(*_: object) -> None:
    os._exit(INTERRUPTED)
