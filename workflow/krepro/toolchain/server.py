"""Start a worker process, send it batches, and read its responses."""

import contextlib
import errno
import json
import os
import pickle
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from krepro import bundled
from krepro.common.requests import END_OF_BATCH, BatchRequest, Sandbox
from krepro.common.responses import Response, decode

_LAUNCHER = bundled.PACKAGE / "worker/bootstrap.py"
# A compile does not inherit the user's environment. It gets these fixed variables instead.
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


class Server:
    """A running worker process, which takes one batch after another and imports its compiler once.

    The process runs until `close()` is called, or until the thread that started it ends.
    """

    def __init__(
        self,
        python: Path,
        root: Path,
        scratch: Path,
        environment: Mapping[str, str],
        umask: int,
        terminal: int | None,
        *,
        readable: Sequence[str] | None = None,
    ) -> None:
        """Start the process in the workspace `root`, with a private folder under `scratch`.

        With `terminal`, the process runs in the foreground and prints to that file descriptor. With
        `readable`, it is confined: it can read only those paths, and write only to the workspace
        and its private folder.
        """
        self._is_in_background = terminal is None
        self._next_number = 0
        scratch.mkdir(parents=True, exist_ok=True)
        # `resources` is released by `close()`. `child_files` is closed once the child has started.
        with contextlib.ExitStack() as resources, contextlib.ExitStack() as child_files:
            folder = tempfile.TemporaryDirectory(dir=scratch.resolve(), ignore_cleanup_errors=True)
            self.scratch = Path(resources.enter_context(folder))
            child_batches, batches = os.pipe()
            responses, child_responses = os.pipe()
            child_files.callback(os.close, child_batches)
            child_files.callback(os.close, child_responses)
            self._batches = resources.enter_context(open(batches, "wb", buffering=0))
            self._responses = resources.enter_context(open(responses, "rb"))
            log = child_files.enter_context((self.scratch / "server.log").open("w"))

            arguments: list[Path | str] = [python, "-B", "-P", "-s", _LAUNCHER]
            arguments += [str(os.getpid()), str(child_batches), str(child_responses)]
            self.sandbox = None
            if readable is not None:
                self.sandbox = Sandbox(readable, writable=[str(root), str(self.scratch)])
                rules = json.dumps(vars(self.sandbox))
                arguments = [python, "-B", "-I", "-S", _LAUNCHER, "--confine", rules, *arguments]
            private_folders = {"HOME": str(self.scratch), "TMPDIR": str(self.scratch)}
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL if self._is_in_background else None,
                stdout=log if self._is_in_background else terminal,
                stderr=log if self._is_in_background else None,
                pass_fds=[child_batches, child_responses],
                cwd=root,
                env={**private_folders, **_ENVIRONMENT, **library_path_variable(), **environment},
                umask=umask,
                # In its own session, the worker does not get Ctrl-C from the terminal. This process
                # terminates it instead, which lets the worker end its children first.
                start_new_session=self._is_in_background,
            )
            resources.enter_context(process)
            resources.callback(process.terminate)
            self.close = resources.pop_all().close

    def allocate_numbers(self, count: int) -> range:
        """Return unused numbers for a batch's requests, so that each request gets its own log."""
        first = self._next_number
        self._next_number += count
        return range(first, first + count)

    def log_path(self, number: int) -> Path:
        """Return the file that receives the output of a request."""
        return self.scratch / f"{number:d}.log"

    def send_batch(self, batch: BatchRequest) -> Iterator[Response]:
        """Send a batch, and yield the responses. They end early if the process dies."""
        (self.scratch / "batch").write_bytes(pickle.dumps(batch, protocol=5))
        with contextlib.suppress(BrokenPipeError):
            self._batches.write(b".")  # One byte tells the worker that the file is ready.
        for line in self._responses:
            if line == END_OF_BATCH:
                return
            # A line is incomplete if the process died while writing it.
            if line.endswith(b"\n"):
                yield decode(line)

    def describe_exit(self) -> str:
        """Return the most likely reason why the process ended early."""
        # With a full disk, the process usually could not write its error to the log.
        if shutil.disk_usage(self.scratch).free < 1 << 20:
            return f"{self.scratch}: {os.strerror(errno.ENOSPC)}"
        lines = (self.scratch / "server.log").read_text(errors="replace").strip().splitlines()
        if lines:
            return lines[-1]
        return "it was killed" if self._is_in_background else "see what it printed"


def library_path_variable() -> dict[str, str]:
    """Return the host's `LD_LIBRARY_PATH` as an environment, keeping only its absolute entries.

    The host's Python may need the variable to find its shared library. A relative entry would point
    into the workspace.
    """
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    absolute = [entry for entry in entries if entry.startswith("/")]
    return {"LD_LIBRARY_PATH": ":".join(absolute)} if absolute else {}
