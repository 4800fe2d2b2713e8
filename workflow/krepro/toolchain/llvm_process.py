"""Run functions that use LLVM in child processes, so that a crash of LLVM costs only one result.

The parent writes each call to the child's standard input, and reads the result from its standard
output. Run as a module, this file is the child.
"""

import contextlib
import gc
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from krepro.errors import CouldNotCheckError, FormatError
from krepro.toolchain.llvm_wheel import DISASSEMBLER, find_llvm

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_WAITING_PER_JOB = 8  # Each waiting item is in memory.


class NoDisassemblerError(CouldNotCheckError):
    """This installation of krepro has no LLVM."""

    cause = f"the package {DISASSEMBLER} is not installed beside krepro"
    repair = "run this on x86-64 Linux, with a full install of krepro"

    def __init__(self) -> None:
        super().__init__(f"{self.cause}; {self.repair}")


class CrashedError(CouldNotCheckError):
    """The child process ended during a call."""


class LlvmProcess(contextlib.AbstractContextManager["LlvmProcess"]):
    """A child process that has LLVM loaded. It starts at its first call, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: str, *arguments: object) -> Any:
        """Return `function(llvm, *arguments)`, for a function that is given as `module:name`.

        A FormatError of the function is raised here.
        """
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):  # The child's answer, if any, says why.
                process.stdin.write(pickle.dumps((function, arguments)))
                process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise CrashedError(f"the process that decodes it ended early ({cause})") from None
        if isinstance(answer, OSError):
            raise CouldNotCheckError(
                f"LLVM's disassembler does not load ({answer}); reinstall krepro"
            )
        if isinstance(answer, FormatError):
            raise answer
        return answer

    def close(self) -> None:
        """End the child process, if it is running."""
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:  # This closes the pipes, and waits.
                pass


def map_in_order(
    function: Callable[[LlvmProcess, _Item], _Result], items: Iterable[_Item], jobs: int | None
) -> Iterator[_Result]:
    """Yield the function's result for each item, and give each of `jobs` parallel calls a process."""
    jobs = jobs or len(os.sched_getaffinity(0))
    processes = [LlvmProcess() for _ in range(jobs)]
    # The process that was used last has seen the most similar code, and the others may never start.
    idle: queue.LifoQueue[LlvmProcess] = queue.LifoQueue()
    for process in processes:
        idle.put(process)

    def result_of(item: _Item) -> _Result:
        process = idle.get()
        try:
            return function(process, item)
        finally:
            idle.put(process)

    pool = ThreadPoolExecutor(jobs)
    waiting: deque[Future[_Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(result_of, item))
            while waiting and (len(waiting) > _WAITING_PER_JOB * jobs or waiting[0].done()):
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.close()


def _start() -> "subprocess.Popen[bytes]":
    llvm_path = find_llvm()
    if llvm_path is None:
        raise NoDisassemblerError
    # With -P, a file in the current folder cannot stand in for a module.
    command = [sys.executable, "-P", "-m", __name__, llvm_path]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )


def _serve(llvm_path: str) -> None:
    """Answer calls until the parent closes the pipe."""
    from krepro.isa.disassembler import Llvm

    # Decoding makes millions of objects and no reference cycles, so collecting is wasted time.
    gc.disable()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)

    def answer(value: object) -> None:
        sys.stdout.buffer.write(pickle.dumps(value))
        sys.stdout.buffer.flush()

    try:
        llvm = Llvm(llvm_path)
    except OSError as error:
        answer(error)
        return
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer(pkgutil.resolve_name(function)(llvm, *arguments))
            except FormatError as error:
                answer(FormatError(str(error)))


if __name__ == "__main__":
    _serve(sys.argv[1])
