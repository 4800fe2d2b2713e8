"""A worker that runs in the foreground, for someone who is debugging a kernel.

Python's own output goes straight to the terminal. A compiler's still goes to the log, since an
`error:` line there fails the object; the pipeline shows the log afterwards.
"""

import os
import signal
import sys
import traceback

from krepro.worker.errors import BuildError


class Terminal:
    """Takes over this process's standard streams."""

    def __init__(self, *, debugs_errors: bool) -> None:
        self._debugs_errors = debugs_errors
        sys.stderr = open(os.dup(2), "w", buffering=1)  # noqa: SIM115 - lives as long as the process
        sys.stdout = open(os.dup(1), "w", buffering=1)  # noqa: SIM115
        # Ctrl-C reaches every process of the terminal. The pipeline's ends the others.
        signal.signal(signal.SIGINT, lambda *_: None)

    def show(self, error: BaseException) -> None:
        if isinstance(error, BuildError):
            if error.__cause__ is None:  # its message says all
                return
            error = error.__cause__
        traceback.print_exception(error)
        if self._debugs_errors:
            import pdb

            pdb.post_mortem(error.__traceback__)
