"""Run the checker in a child process, so that a crash of LLVM costs only one object's result.

The parent writes each request to the child's standard input, and reads the violations from its
standard output. Run as a module, this file is the child.
"""

import contextlib
import gc
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping

from krepro.errors import CouldNotCheckError
from krepro.lint.violation import Violation


class CrashedError(Exception):
    """The child process ended while it checked an object."""


class CheckerProcess:
    """A child process that checks objects. It starts at its first request, and again after a crash."""

    def __init__(self, llvm_path: str) -> None:
        self._llvm_path = llvm_path
        self._process: subprocess.Popen[bytes] | None = None

    def check(self, content: bytes, threads: Mapping[str, int]) -> list[Violation]:
        """Return the violations of a code object or a bundle; see `Checker.check`."""
        if self._process is None:
            # With -P, a file in the current folder cannot stand in for a module.
            command = [sys.executable, "-P", "-m", __name__, self._llvm_path]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        process = self._process
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):  # The child's answer, if any, says why.
                process.stdin.write(pickle.dumps((content, threads)))
                process.stdin.flush()
            answer: list[Violation] | OSError = pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise CrashedError(cause) from None
        if isinstance(answer, OSError):
            raise CouldNotCheckError(
                f"LLVM's disassembler does not load ({answer}); reinstall krepro"
            )
        return answer

    def close(self) -> None:
        """End the child process, if it is running."""
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:  # This closes the pipes, and waits.
                pass


def _serve(llvm_path: str) -> None:
    """Answer requests until the parent closes the pipe."""
    from krepro.isa.disassembler import Llvm
    from krepro.lint.checker import Checker

    # The checker makes millions of objects and no reference cycles, so collecting is wasted time.
    gc.disable()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)

    def answer(value: object) -> None:
        sys.stdout.buffer.write(pickle.dumps(value))
        sys.stdout.buffer.flush()

    try:
        checker = Checker(Llvm(llvm_path))
    except OSError as error:
        answer(error)
        return
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            answer(checker.check(*pickle.load(sys.stdin.buffer)))


if __name__ == "__main__":
    _serve(sys.argv[1])
