"""Patch the few Python functions whose use the observer cannot see or answer from outside."""

import builtins
import ctypes
import functools
import io
import itertools
import os
import platform
import posix
import random
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any

from krepro.worker.observation import client

_FIXED_IDS = {"getppid": 1, "getuid": 0, "geteuid": 0, "getgid": 0, "getegid": 0}
_TIMERS = ("monotonic", "perf_counter", "process_time", "thread_time")
_TICK_NS = 1_000_000


class PythonHooks:
    """Gives an op's code fixed ids and timers, and tells the observer how Python opens files.

    Create it once in a group's process, before the source is imported. `is_op_source` tells from a
    file's name whether its code belongs to the op. Python and its packages keep the real ids and
    timers, which they need.
    """

    def __init__(self, is_op_source: Callable[[str], bool]) -> None:
        self._is_op_source = is_op_source
        self._fake_pid = 0
        self._fork_count = 0
        self._ticks = itertools.count()
        _patch_open()
        _patch_dlopen()
        for name, value in _FIXED_IDS.items():
            self._patch_for_op_code(os, name, functools.partial(int, value))
        self._patch_for_op_code(os, "getpid", lambda: self._fake_pid)
        os.register_at_fork(before=self._count_fork, after_in_child=self._derive_child_pid)
        self._patch_kill()
        self._patch_for_op_code(os, "times", lambda: os.times_result((0.0,) * 5))
        for name in ("clock_gettime", *_TIMERS):
            self._patch_for_op_code(time, name, lambda: self._next_tick_ns() / 1e9)
            self._patch_for_op_code(time, f"{name}_ns", self._next_tick_ns)
        vars(platform)["_uname_cache"] = None  # The server has cached the real machine's answer.

    def begin_import(self, seed: str) -> None:
        """Reset the clocks, ids and random generators for the import of the source."""
        self._begin(client.BEGIN_IMPORT, seed)
        # These draw their seeds from the observer's fixed random bytes.
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()

    def begin_object(self, seed: str) -> None:
        """Reset the clocks, ids and the system's random bytes for the next object."""
        self._begin(client.BEGIN_OBJECT, seed)

    def _begin(self, message: str, seed: str) -> None:
        client.send_message(message + seed)
        # Objects that compile in parallel need different ids, for the names of temporary files.
        self._fake_pid = 2 + int(seed[:5], 16)
        self._fork_count = 0
        self._ticks = itertools.count()

    def _count_fork(self) -> None:
        self._fork_count += 1

    def _derive_child_pid(self) -> None:
        """Give a forked child a fake id that depends only on its parent's id and its birth order."""
        checksum = zlib.crc32(f"{self._fake_pid} {self._fork_count}".encode())
        self._fake_pid = 2 + checksum % (1 << 22)
        self._fork_count = 0

    def _patch_kill(self) -> None:
        """Make `os.kill` accept the fake id that `os.getpid` gives to an op's code."""
        real_kill = os.kill

        def kill(pid: int, signal_number: int) -> None:
            if pid == self._fake_pid and self._is_op_source(sys._getframe(1).f_code.co_filename):
                pid = posix.getpid()
            real_kill(pid, signal_number)

        vars(os)["kill"] = kill

    def _next_tick_ns(self) -> int:
        return next(self._ticks) * _TICK_NS

    def _patch_for_op_code(self, module: Any, name: str, fake: Callable[[], object]) -> None:
        """Make a function of a module return `fake()` whenever an op's code calls it."""
        real = getattr(module, name)

        @functools.wraps(real)
        def patched(*arguments: object) -> object:
            if self._is_op_source(sys._getframe(1).f_code.co_filename):
                return fake()
            return real(*arguments)

        setattr(module, name, patched)


def _patch_open() -> None:
    """Make `open` tell the observer whether Python will translate the file's line endings.

    The line endings are an input only if Python does not translate them.
    """
    real_open = builtins.open

    @functools.wraps(real_open)
    def patched(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if not isinstance(file, int):
            newline = args[3] if len(args) > 3 else kwargs.get("newline")
            is_text = "b" not in mode and newline is None
            client.send_message(client.OPENS_TEXT if is_text else client.OPENS_BYTES)
        return real_open(file, mode, *args, **kwargs)

    vars(builtins)["open"] = vars(io)["open"] = patched


def _patch_dlopen() -> None:
    """Keep `ctypes` from loading a library that is hidden from the compile.

    The observer lets the dynamic loader open any library, so the check has to come before the load.
    """
    real_dlopen = vars(ctypes)["_dlopen"]
    search_path = _trim_library_search_path()

    def patched(name: Any, *mode: int) -> Any:
        if name is not None and "/" in os.fsdecode(name):
            os.stat(name)  # This raises if the observer hides the file.
        elif name is not None:
            _reject_if_on_search_path(os.fsdecode(name), search_path)
        return real_dlopen(name, *mode)

    vars(ctypes)["_dlopen"] = patched


def _trim_library_search_path() -> list[str]:
    """Reduce LD_LIBRARY_PATH to the folders that are in use, and return its original folders.

    A child Python may need the same libraries as this process has loaded.
    """
    search_path = list(filter(None, os.environ.pop("LD_LIBRARY_PATH", "").split(":")))
    with open("/proc/self/maps") as maps:
        mappings = maps.read()
    in_use = [folder for folder in search_path if f" {os.path.normpath(folder)}/" in mappings]
    if in_use:
        os.environ["LD_LIBRARY_PATH"] = ":".join(in_use)
    return search_path


def _reject_if_on_search_path(library: str, search_path: list[str]) -> None:
    """Raise OSError if the dynamic loader would find a library on the host's LD_LIBRARY_PATH."""
    for folder in search_path:
        if os.access(f"{client.EXISTS_ON_HOST}{folder}/{library}", os.F_OK):
            raise OSError(f"{library} lies on LD_LIBRARY_PATH, which a compile does not see")
