"""The observer's client, which runs in the compile's process.

The client sends a message by calling access(2) on a path under /proc/krepro, which does not exist.
The observer therefore handles a message in order with all other calls, whichever thread or process
sends it.
"""

import os
import pickle
from typing import Protocol

from krepro.worker.errors import BuildError
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.observation.input_recorder import InputRecorder
from krepro.worker.observation.path_classifier import PathClassifier
from krepro.worker.observation.syscalls import Access

MESSAGE_PREFIX = "/proc/krepro/"
ATTACH = f"{MESSAGE_PREFIX}attach"
END_PHASE = f"{MESSAGE_PREFIX}close"
# A seed follows each of these two. The whole message seeds the compile's random bytes, so a change
# to its text can change an object.
BEGIN_IMPORT = f"{MESSAGE_PREFIX}begin-import/"
BEGIN_OBJECT = f"{MESSAGE_PREFIX}begin-object/"
# These two say how the sending thread will open its next file.
OPENS_TEXT = f"{MESSAGE_PREFIX}text"
OPENS_BYTES = f"{MESSAGE_PREFIX}bytes"
# An absolute path follows each of these two.
EXISTS_ON_HOST = f"{MESSAGE_PREFIX}exists"
RECORD_IMPORT = f"{MESSAGE_PREFIX}import"


class ObserverClient(Protocol):
    """The interface through which a compile's process reports imports and fetches its log."""

    def record_import(self, module_path: str) -> None:
        """Record that a folder was searched for a module. `module_path` is `/folder/module`."""

    def take(self) -> AccessLog:
        """Return the log of all accesses since the previous call, and start a new phase."""


class SeccompClient:
    """The client of a real observer, which delivers each log through a shared file."""

    def __init__(self, log_fd: int) -> None:
        self._log_fd = log_fd

    def record_import(self, module_path: str) -> None:
        send_message(RECORD_IMPORT + module_path)

    def take(self) -> AccessLog:
        if not os.access(END_PHASE, os.F_OK):
            raise BuildError("its inputs could not be read again; check their permissions")
        log: AccessLog = pickle.loads(os.pread(self._log_fd, os.fstat(self._log_fd).st_size, 0))
        return log


class FallbackClient:
    """The client for a compile that cannot be observed, which has to guess the inputs.

    It records the imports and every file in `op_folders`, and marks each log as unobserved.
    """

    def __init__(self, paths: PathClassifier, op_folders: list[str], reason: str) -> None:
        self._paths = paths
        self._reason = reason
        self._recorder = InputRecorder(paths)
        for folder in op_folders:
            self._record_files_in(folder)

    def record_import(self, module_path: str) -> None:
        self._recorder.record_import(module_path)

    def take(self) -> AccessLog:
        recorder = self._recorder
        self._recorder = InputRecorder(self._paths)
        recorder.unobserved_reason = self._reason
        return recorder.finish()

    def _record_files_in(self, folder: str) -> None:
        for parent, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if self._record_entry(parent, name)]
            for name in files:
                self._record_entry(parent, name)

    def _record_entry(self, parent: str, name: str) -> bool:
        """Record a file or folder, and return whether a compile may see it."""
        if name.startswith(".") or name.endswith("~"):  # Editors leave such files behind.
            return False
        return bool(self._recorder.record(f"{parent}/{name}", Access.LOOKUP))


def send_message(message: str) -> None:
    """Send a message to the observer. If there is no observer, nothing happens."""
    os.access(message, os.F_OK)


def write_log(log_fd: int, log: AccessLog) -> None:
    """Write a log into the shared file that `SeccompClient.take` reads. The observer calls this."""
    os.ftruncate(log_fd, 0)
    os.pwrite(log_fd, pickle.dumps(log), 0)
