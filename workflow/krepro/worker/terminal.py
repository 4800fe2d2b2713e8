"""Connect a worker to the terminal, for someone who is debugging a kernel.

Python's output goes straight to the terminal. A compiler's output still goes to the log, because an
`error:` line there fails the object. The pipeline shows the log afterwards.
"""

import os
import signal
import sys
import traceback

from krepro.worker.errors import BuildError


class Terminal:
    """Keeps `sys.stdout` and `sys.stderr` on the terminal, even after a child redirects its output."""

    def __init__(self, *, debugs_errors: bool) -> None:
        self._debugs_errors = debugs_errors
        sys.stderr = open(os.dup(2), "w", buffering=1)  # noqa: SIM115 - lives as long as the process
        sys.stdout = open(os.dup(1), "w", buffering=1)  # noqa: SIM115
        # Ctrl-C reaches every process of the terminal. We ignore it, as the pipeline then ends us.
        signal.signal(signal.SIGINT, lambda *_: None)

    def show_error(self, error: BaseException) -> None:
        """Print an error's traceback, and start the debugger if the user asked for that."""
        if isinstance(error, BuildError):
            if error.__cause__ is None:  # Its message is enough.
                return
            error = error.__cause__
        traceback.print_exception(error)
        if self._debugs_errors:
            import pdb

            pdb.post_mortem(error.__traceback__)
