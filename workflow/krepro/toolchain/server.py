"""A worker's process. It takes one order after another, and imports its compiler only once."""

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
from krepro.common.answers import Reply, decode
from krepro.common.orders import END_OF_AN_ORDER, Order, Sandbox

_LAUNCHER = bundled.PACKAGE / "worker/launch.py"
# All that a compile sees of the environment, besides what its op declares.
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
    """Runs until it is closed, or until the thread that made it ends."""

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
        """With `readable`, it is confined to those paths, its workspace and its scratch folder."""
        self._is_in_the_background = terminal is None
        self._numbers_taken = 0
        scratch.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as lasting, contextlib.ExitStack() as for_the_start:
            folder = tempfile.TemporaryDirectory(dir=scratch.resolve(), ignore_cleanup_errors=True)
            self.scratch = Path(lasting.enter_context(folder))
            its_orders, orders = os.pipe()
            replies, its_replies = os.pipe()
            for end in (its_orders, its_replies):
                for_the_start.callback(os.close, end)
            self._orders = lasting.enter_context(open(orders, "wb", buffering=0))
            self._replies = lasting.enter_context(open(replies, "rb"))
            log = for_the_start.enter_context((self.scratch / "server.log").open("w"))
            own_folders = {"HOME": str(self.scratch), "TMPDIR": str(self.scratch)}
            words: list[Path | str] = [python, "-B", "-P", "-s", _LAUNCHER]
            words += map(str, (os.getpid(), its_orders, its_replies))
            self.sandbox = None
            if readable is not None:
                self.sandbox = Sandbox(readable, writable=[str(root), str(self.scratch)])
                rules = json.dumps(vars(self.sandbox))
                words = [python, "-B", "-I", "-S", _LAUNCHER, "--confine", rules, *words]
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL if self._is_in_the_background else None,
                stdout=log if self._is_in_the_background else terminal,
                stderr=log if self._is_in_the_background else None,
                pass_fds=[its_orders, its_replies],
                cwd=root,
                env={**own_folders, **_ENVIRONMENT, **library_path(), **environment},
                umask=umask,
                # Ctrl-C then reaches it through us, so it can end its children.
                start_new_session=self._is_in_the_background,
            )
            lasting.enter_context(process)
            lasting.callback(process.terminate)
            self.close = lasting.pop_all().close

    def new_numbers(self, count: int) -> range:
        """For an order's questions. No two get the same, and so neither the same log."""
        self._numbers_taken += count
        return range(self._numbers_taken - count, self._numbers_taken)

    def log_of(self, number: int) -> Path:
        return self.scratch / f"{number:d}.log"

    def replies_to(self, order: Order) -> Iterator[Reply]:
        """They end early if the process dies."""
        file = self.scratch / "order"
        file.write_bytes(pickle.dumps(order, protocol=5))
        with contextlib.suppress(BrokenPipeError):
            self._orders.write(b".")
        for line in self._replies:
            if line == END_OF_AN_ORDER:
                return
            if line.endswith(b"\n"):  # or else it died as it wrote
                yield decode(line)

    def cause_of_death(self) -> str:
        if shutil.disk_usage(self.scratch).free < 1 << 20:  # which its log then seldom says
            return f"{self.scratch}: {os.strerror(errno.ENOSPC)}"
        said = (self.scratch / "server.log").read_text(errors="replace").strip().splitlines()
        if said:
            return said[-1]
        return "it was killed" if self._is_in_the_background else "see what it printed"


def library_path() -> dict[str, str]:
    """Where the host's Python finds its shared library. A relative entry would be the workspace."""
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    absolute = [entry for entry in entries if entry.startswith("/")]
    return {"LD_LIBRARY_PATH": ":".join(absolute)} if absolute else {}
