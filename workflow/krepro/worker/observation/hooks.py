"""Change the few functions of Python's whose use the observer could not see or answer by itself."""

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

from krepro.worker.observation import watch

_IDS = {"getppid": 1, "getuid": 0, "geteuid": 0, "getgid": 0, "getegid": 0}
_TIMERS = ("monotonic", "perf_counter", "process_time", "thread_time")
_TICK_NS = 1_000_000


class Hooks:
    """Installed once in a group's process, before its source is imported."""

    def __init__(self, is_a_source: Callable[[str], bool]) -> None:
        """`is_a_source` takes a file's name. Python and its packages need the real ids and timers."""
        self._is_a_source = is_a_source
        self._process_id = 0
        self._ticks = itertools.count()
        _announce_how_files_are_opened()
        _keep_ctypes_from_the_hosts_folders()
        for name, value in _IDS.items():
            self._replace_for_sources(os, name, functools.partial(int, value))
        self._replace_for_sources(os, "getpid", lambda: self._process_id)
        self._forks = 0
        os.register_at_fork(before=self._count_a_fork, after_in_child=self._take_a_new_id)
        self._signal_by_the_real_id()
        self._replace_for_sources(os, "times", lambda: os.times_result((0.0,) * 5))
        self._replace_for_sources(time, "clock_gettime", lambda: self._nanoseconds() / 1e9)
        self._replace_for_sources(time, "clock_gettime_ns", self._nanoseconds)
        for name in _TIMERS:
            self._replace_for_sources(time, name, lambda: self._nanoseconds() / 1e9)
            self._replace_for_sources(time, f"{name}_ns", self._nanoseconds)
        vars(platform)["_uname_cache"] = None  # the server has asked the real machine

    def begin_the_import(self, seed: str) -> None:
        self._begin(watch.BEGIN_THE_IMPORT, seed)
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()

    def begin_an_object(self, seed: str) -> None:
        self._begin(watch.BEGIN_AN_OBJECT, seed)

    def _begin(self, message: str, seed: str) -> None:
        watch.send(message + seed)
        # Objects that compile side by side need different ids, for the names of temporary files.
        self._process_id = 2 + int(seed[:5], 16)
        self._forks = 0
        self._ticks = itertools.count()

    def _count_a_fork(self) -> None:
        self._forks += 1

    def _take_a_new_id(self) -> None:
        self._process_id = 2 + zlib.crc32(f"{self._process_id} {self._forks}".encode()) % (1 << 22)
        self._forks = 0

    def _signal_by_the_real_id(self) -> None:
        real = os.kill

        def kill(process: int, number: int) -> None:
            is_a_source = self._is_a_source(sys._getframe(1).f_code.co_filename)
            real(posix.getpid() if is_a_source and process == self._process_id else process, number)

        vars(os)["kill"] = kill

    def _nanoseconds(self) -> int:
        return next(self._ticks) * _TICK_NS

    def _replace_for_sources(self, module: Any, name: str, fixed: Callable[[], object]) -> None:
        real = getattr(module, name)

        @functools.wraps(real)
        def chosen(*arguments: object) -> object:
            is_a_source = self._is_a_source(sys._getframe(1).f_code.co_filename)
            return fixed() if is_a_source else real(*arguments)

        setattr(module, name, chosen)


def _announce_how_files_are_opened() -> None:
    """A file's line endings are an input unless Python translates them."""
    real = builtins.open

    @functools.wraps(real)
    def announced(file: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
        if not isinstance(file, int):
            newline = more[3] if len(more) > 3 else named.get("newline")
            is_text = "b" not in mode and newline is None
            watch.send(watch.OPENS_TEXT if is_text else watch.OPENS_BYTES)
        return real(file, mode, *more, **named)

    vars(builtins)["open"] = vars(io)["open"] = announced


def _keep_ctypes_from_the_hosts_folders() -> None:
    """The dynamic loader may open any library, so ask first whether the compile sees that one."""
    real = vars(ctypes)["_dlopen"]
    search_path = list(filter(None, os.environ.pop("LD_LIBRARY_PATH", "").split(":")))
    with open("/proc/self/maps") as maps:
        loaded = maps.read()
    # A child Python may need the same libraries as this one.
    if needed := [each for each in search_path if f" {os.path.normpath(each)}/" in loaded]:
        os.environ["LD_LIBRARY_PATH"] = ":".join(needed)

    def checked(name: Any, *mode: int) -> Any:
        if name is not None and "/" in os.fsdecode(name):
            os.stat(name)
        elif name is not None and search_path:
            _refuse_a_library_from(search_path, os.fsdecode(name))
        return real(name, *mode)

    vars(ctypes)["_dlopen"] = checked


def _refuse_a_library_from(search_path: list[str], name: str) -> None:
    for folder in search_path:
        if os.access(f"{watch.EXISTS_ON_THE_HOST}{folder}/{name}", os.F_OK):
            raise OSError(f"{name} lies on LD_LIBRARY_PATH, which a compile does not see")
