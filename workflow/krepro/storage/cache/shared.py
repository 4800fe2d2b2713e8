"""Send requests to the shared cache, and wait for them for a bounded time.

The time is an allowance. Waiting uses it up, and each answer earns a little of it back. So a healthy
cache may serve any number of entries, while one that is slower than the work it saves is given up.
"""

import contextlib
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import IO

from krepro.storage.cache import entries, notes
from krepro.storage.cache.counters import ANY_KIND, Counts, Event
from krepro.storage.cache.entries import Version
from krepro.storage.cache.protocol import READY, Action, Answer, Request, Trouble
from krepro.storage.cache.settings import VARIABLE, SharedSettings

_SECONDS_TO_START = 10.0
ALLOWANCE_SECONDS = 10.0
_SECONDS_EARNED_BY_AN_ANSWER = 0.03
_MAX_WAITING_WRITES = 256  # Each of them is in memory.
_TOO_SLOW = Trouble("does not answer in time; check its server", is_fatal=True)
_STOPPED = Trouble("cannot be reached, as the process that reads it ended; try again", True)


class SharedCache:
    """A connection to the shared cache, for any number of threads. No method raises for its faults.

    The child process that does the transfers starts at the first request.
    """

    def __init__(self, settings: SharedSettings) -> None:
        self.settings = settings
        self.counts: Counts = Counter()  # of writes and errors
        self._may_write = settings.is_writable
        self._has_given_up = bool(settings.notes and notes.has_given_up(settings.notes))
        self._warning: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._outbox: queue.SimpleQueue[SharedSettings | Request | None] = queue.SimpleQueue()
        self._numbers = itertools.count()
        self._answers: dict[int, Answer] = {}
        self._writes: dict[int, str] = {}  # the kind of each unanswered write, by its number
        self._allowance = _SECONDS_TO_START
        self._changed = threading.Condition()  # It guards all of the above.
        self._one_waiter = threading.Lock()  # Threads that wait together use the allowance once.

    def ask(self, action: Action, kind: str, key: str) -> int:
        """Start to read or remove an entry, and return the number to give to `answer`."""
        with self._changed:
            request = Request(next(self._numbers), action, kind, key)
            self._send(request)
        return request.number

    def answer(self, number: int) -> Answer | None:
        """Wait for the answer to `ask`, and return it, or None if the cache has been given up."""
        self._wait_until(lambda: number in self._answers)
        with self._changed:
            return self._answers.pop(number, None)

    def add(self, kind: str, key: str, version: Version) -> None:
        """Start to add a version to an entry, if writing is on and the version is not too large."""
        if len(version.content) > entries.MAX_CONTENT_BYTES:
            return
        self._wait_until(lambda: len(self._writes) < _MAX_WAITING_WRITES)
        with self._changed:
            if self._may_write and not self._has_given_up:
                request = Request(next(self._numbers), Action.ADD, kind, key, version)
                self._writes[request.number] = kind
                self._send(request)

    def report(self, trouble: Trouble) -> None:
        """Count a trouble, and make it the warning if it is the first, or the one that ends all use."""
        with self._changed:
            if self._has_given_up:
                return
            self.counts[ANY_KIND, Event.SHARED_ERROR] += 1
            self._has_given_up = trouble.is_fatal
            if self.counts[ANY_KIND, Event.SHARED_ERROR] == 1 or trouble.is_fatal:
                warning = f"{VARIABLE}: the shared cache {trouble.text}"
                folder = self.settings.notes
                is_left = folder and notes.leave_warning(folder, warning, is_fatal=trouble.is_fatal)
                self._warning = None if is_left else warning
            if trouble.is_fatal:
                self._kill()
            self._changed.notify_all()

    def close(self, *, finishes_writes: bool) -> str | None:
        """End the child process, and return the warning that the caller has to print, if any."""
        try:
            if finishes_writes:
                self._wait_until(lambda: not self._writes)
        finally:
            with self._changed:
                self._has_given_up = True
                self._changed.notify_all()
            self._outbox.put(None)
            self._kill()
        return self._warning

    def _kill(self) -> None:
        """Kill the child and the programs that it has started, such as AWS's `credential_process`.

        A process in a hung mount may not end, so only a daemon thread waits for it.
        """
        if self._process is None or self._process.returncode is not None:
            return
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        """Wait for a condition while the allowance lasts, and give the cache up when it ends."""
        with self._one_waiter, self._changed:
            while not (is_done() or self._has_given_up):
                if self._allowance <= 0:
                    self.report(_TOO_SLOW)
                    return
                started, is_starting = time.monotonic(), READY not in self._answers
                self._changed.wait(self._allowance)
                self._allowance -= time.monotonic() - started
                if is_starting and READY in self._answers:
                    # Loading the libraries is slow on a busy machine, and no fault of the cache.
                    self._allowance = ALLOWANCE_SECONDS

    def _send(self, request: Request) -> None:
        if self._has_given_up:
            return
        if self._process is None:
            try:
                self._start()
            except OSError:
                self.report(_STOPPED)
        self._outbox.put(request)

    def _start(self) -> None:
        # With -P, a file in the current folder cannot stand in for a module.
        command = [sys.executable, "-P", "-m", "krepro.storage.cache.transfer"]
        # The libraries' own messages may quote a secret, so nobody gets to read them.
        with tempfile.TemporaryFile() as unread:
            process = self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=unread,
                start_new_session=True,
            )
        self._outbox.put(self.settings)
        threading.Thread(target=self._write_requests, args=[process.stdin], daemon=True).start()
        threading.Thread(target=self._read_answers, args=[process], daemon=True).start()

    def _write_requests(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            while message := self._outbox.get():
                pickle.dump(message, pipe)
                pipe.flush()

    def _read_answers(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError), process.stdout:
            while True:
                self._receive(pickle.load(process.stdout))
        self.report(_STOPPED)
        process.wait()

    def _receive(self, answer: Answer) -> None:
        with self._changed:
            self._allowance = min(self._allowance + _SECONDS_EARNED_BY_AN_ANSWER, ALLOWANCE_SECONDS)
            if answer.number not in self._writes:
                self._answers[answer.number] = answer
            elif answer.trouble:
                self._may_write = False
            else:
                self.counts[self._writes[answer.number], Event.SHARED_WRITE] += 1
            self._writes.pop(answer.number, None)
            if answer.trouble:
                self.report(answer.trouble)
            self._changed.notify_all()
