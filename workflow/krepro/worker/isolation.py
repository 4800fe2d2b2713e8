"""Run a function in a child process, so that a crash, a hang or a leak affects only that child."""

import contextlib
import os
import re
import resource
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from krepro.common.linux import die_with
from krepro.common.responses import Failed, decode, encode
from krepro.worker.errors import BuildError, RefusedError
from krepro.worker.terminal import Terminal

_LARGEST_FILE = 1 << 30
_LOG_TAIL = 1 << 20
_LONGEST_MESSAGE = 500
_OUT_OF_MEMORY = re.compile(r"out of memory|bad_alloc|MemoryError|Cannot allocate memory")
_OUT_OF_MEMORY_CAUSE = "ran out of memory; if it needs more, raise limits.memory_mb"
# LLVM, clang and LLD write `error:` at the start of a line, or after a location or a program's name.
_DIAGNOSTIC = re.compile(r"^(?:\S.*: )?(?:fatal )?error:.*$|^LLVM ERROR:.*$", re.MULTILINE)

Outcome = TypeVar("Outcome")

_log = os.devnull  # the log file of this process, if it is an isolated child
_terminal: Terminal | None = None
_find_remedy: Callable[[BaseException], str | None] | None = None


def stay_in_the_foreground(terminal: Terminal) -> None:
    """Let all later child processes use the terminal, and run without a time limit."""
    global _terminal
    _terminal = terminal


def add_remedies_with(find_remedy: Callable[[BaseException], str | None]) -> None:
    """Let `describe_error` append a remedy to each error, in this process and in its children."""
    global _find_remedy
    _find_remedy = find_remedy


def limit_memory(megabytes: int) -> None:
    """Limit this process's memory and the size of the files that it writes, and forbid core dumps."""
    for kind, wanted in (
        (resource.RLIMIT_AS, megabytes << 20),
        (resource.RLIMIT_FSIZE, _LARGEST_FILE),
        (resource.RLIMIT_CORE, 0),
    ):
        _, ceiling = resource.getrlimit(kind)
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))


def run_isolated(
    work: Callable[[], Outcome],
    log: str,
    seconds: float | None,
    meanwhile: Callable[[int], None] | None = None,
) -> Outcome | Failed:
    """Run `work` in a child process, and return its result or the reason why there is none.

    The child's output is appended to the file `log`, and the child is killed after `seconds`.
    `meanwhile` runs in this process. It is given a descriptor, and must return when that is readable.
    """
    reader, writer = os.pipe()
    parent = os.getpid()
    child = os.fork()
    if child == 0:
        os.close(reader)
        _run_child(work, log, writer, parent)
    os.close(writer)
    if _terminal is None:
        with contextlib.suppress(OSError):
            os.setpgid(child, child)

    def stop(*_: object) -> None:
        _signal_group(child, signal.SIGTERM)
        os._exit(1)

    previous_handler = signal.signal(signal.SIGTERM, stop)
    if meanwhile:
        meanwhile(reader)
    line = _read_line(reader, None if _terminal else seconds)
    # This also ends a linker, or any other process that the child left running.
    _signal_group(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    signal.signal(signal.SIGTERM, previous_handler)
    os.close(reader)
    if line is None:
        assert seconds is not None
        return Failed(describe_timeout(seconds))
    if not line.endswith(b"\n"):
        return Failed(_cause_of_death(status, log))
    outcome: Outcome | Failed = decode(line)
    return outcome


def first_diagnostic() -> str | None:
    """Return the first `error:` line that a compiler wrote to this process's log, or None."""
    sys.stdout.flush()
    sys.stderr.flush()
    with open(_log, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if "rror" not in line and "RROR" not in line:  # This test is faster than the pattern.
                continue
            if diagnostic := _DIAGNOSTIC.match(line):
                return diagnostic[0].strip()[:_LONGEST_MESSAGE]
    return None


def run_compiler(step: Callable[[], bytes]) -> bytes:
    """Run a step of a compiler and return its output. Raise BuildError if it logged an error.

    The log has to be checked, because LLVM can report an error and still return an object.
    """
    try:
        output = step()
    except BuildError as error:
        raise BuildError(first_diagnostic() or str(error)) from None
    diagnostic = first_diagnostic()
    if diagnostic:
        raise BuildError(diagnostic)
    return output


def _run_child(work: Callable[[], object], log: str, writer: int, parent: int) -> NoReturn:
    """Run `work` in the child, write its result or its failure to the pipe, and exit."""
    global _log
    _log = log
    try:
        if _terminal is None:
            os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        die_with(parent)
        try:
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            if _terminal is None:
                os.dup2(output, 1)
            os.dup2(output, 2)
            line = encode(work())
        except BaseException as error:  # A kernel source may even call sys.exit.
            with contextlib.suppress(OSError):
                if _terminal:
                    _terminal.show_error(error)
                else:
                    traceback.print_exception(error)
            line = encode(Failed(describe_error(error), is_refusal=isinstance(error, RefusedError)))
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        with open(writer, "wb") as pipe:
            pipe.write(line + b"\n")
    finally:
        os._exit(0)


def describe_error(error: BaseException) -> str:
    """Return a short description of an exception, with its innermost location in the workspace."""
    if isinstance(error, MemoryError):
        return _OUT_OF_MEMORY_CAUSE
    if isinstance(error, BuildError):
        return str(error)
    cause = f"{type(error).__name__}: {str(error).strip()[:_LONGEST_MESSAGE]}"
    workspace = os.getcwd() + os.sep
    # The toolchain and krepro itself may be installed inside the workspace.
    installed = (sys.prefix, str(Path(__file__).parents[1]))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(workspace) and not frame.filename.startswith(installed):
            cause += f" ({frame.filename.removeprefix(workspace)}:{frame.lineno})"
            break
    remedy = _find_remedy(error) if _find_remedy else None
    return f"{cause}; {remedy}" if remedy else cause


def describe_timeout(seconds: float) -> str:
    """Return the cause of a failure for work that was stopped at its time limit."""
    return f"did not finish in {seconds:g} s: it hangs, or needs a higher limits.seconds"


def _read_line(reader: int, seconds: float | None) -> bytes | None:
    """Return one line from a pipe, a partial line if the pipe closes, or None on a timeout."""
    deadline = None if seconds is None else time.monotonic() + seconds
    line = bytearray()
    while not line.endswith(b"\n"):
        remaining = None if deadline is None else max(0.0, deadline - time.monotonic())
        if not select.select([reader], [], [], remaining)[0]:
            return None
        chunk = os.read(reader, 1 << 16)
        if not chunk:
            break
        line += chunk
    return bytes(line)


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _cause_of_death(status: int, log: str) -> str:
    """Return why a child ended without a result, judging by its wait status and its log."""
    try:
        with open(log, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_TAIL))
            tail = file.read().decode(errors="replace")
    except OSError:
        tail = ""
    if _OUT_OF_MEMORY.search(tail):
        return _OUT_OF_MEMORY_CAUSE
    code = os.waitstatus_to_exitcode(status)
    if code == -signal.SIGALRM:
        return "its Python code did not finish in time; see limits.seconds"
    ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    if diagnostic := _DIAGNOSTIC.search(tail):
        return f"the process {ending}: {diagnostic[0].strip()[:_LONGEST_MESSAGE]}"
    return f"the process {ending}"
