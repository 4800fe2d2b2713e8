"""A command on a real terminal."""

import contextlib
import os
import select
import subprocess
import time


class Terminal:
    def __init__(self, project, command, **variables):
        self._ours, theirs = os.openpty()
        self.process = subprocess.Popen(
            ["env", "--default-signal", "setsid", "--ctty", *command.split()],
            cwd=project.root,
            env=os.environ | project.env | {"TERM": "xterm"} | variables,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self.text = ""

    def read_until(self, has_come=lambda: False):
        """Or until the command, and all that it started, have ended."""
        deadline = time.monotonic() + 120
        with contextlib.suppress(OSError):
            while not has_come():
                assert time.monotonic() < deadline, self.text
                if select.select([self._ours], [], [], 0.005)[0]:
                    self.text += os.read(self._ours, 1 << 16).decode()

    def press_ctrl_c(self):
        os.write(self._ours, b"\x03")

    def finish(self):
        self.read_until()
        code = self.process.wait()
        os.close(self._ours)
        return code
