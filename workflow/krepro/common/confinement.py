"""Confine a process and its children, so that another commit's code can be run safely.

Landlock limits which files they can read and write. A seccomp filter blocks the network, and the
few other system calls that reach beyond the process. See landlock(7) and <linux/landlock.h>.
"""

import errno
import os
import socket
import struct
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from krepro.common import bpf
from krepro.common.linux import drop_capabilities, forgo_privileges, system_call
from krepro.common.requests import Sandbox

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_REMOVE_AND_MAKE, _REFER, _TRUNCATE = 0x1FF0, 1 << 13, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_WITH_REFER, _WITH_TRUNCATE, _WITH_SCOPES = 2, 3, 6  # the version of Landlock that added each

# Only parts of /usr and /etc are readable, because some systems keep homes and keys there.
_SYSTEM_PATHS = (
    "/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share /usr/local/lib "
    "/etc/ld.so.cache /etc/passwd /etc/group /dev/urandom /dev/zero /sys/devices/system/cpu"
).split()

_OPEN, _OPENAT, _SOCKETPAIR, _UTIMENSAT = 2, 257, 53, 280
_REFUSED_CALLS = {
    "socket": [41],
    "the kernel's keyrings": [248, 249, 250],
    "System V and POSIX queues, semaphores and shared memory": [
        *range(29, 32),
        *range(64, 72),
        240,
    ],
    "truncate, which an early Landlock does not cover": [76],
}
_MISSING_CALLS = {"io_uring, which can open sockets": [425], "openat2": [437]}
# Landlock covers none of these. They do nothing but report success, since copying a file uses them.
_IGNORED_CALLS = {
    "chmod": [90, 91, 268, 452],
    "chown": [92, 93, 94, 260],
    "utime": [132, 235, 261, _UTIMENSAT],
    "extended attributes": [188, 189, 190, 197, 198, 199, 463, 466],
}


def unavailable_reason() -> str | None:
    """Return why this system cannot confine a process, or None if it can."""
    if os.uname().machine != "x86_64" or _landlock_version() == 0:
        return "this system has no Landlock, which needs Linux 5.13 on x86-64"
    return None if bpf.is_available() else "this system does not allow a seccomp filter"


def confine_the_server(sandbox: Sandbox) -> None:
    """Confine a worker's server process before it starts.

    The server keeps access to /proc, which its observer needs to handle the compiles' system calls.
    """
    _limit_files(sandbox.readable, [*sandbox.writable, "/proc"])
    _limit_calls()
    drop_capabilities()


def confine_a_compile(sandbox: Sandbox) -> None:
    """Confine a child of the server further, by hiding the other processes in /proc."""
    _limit_files([*sandbox.readable, "/proc/self"], sandbox.writable)


def _limit_files(readable: Sequence[str], writable: Sequence[str]) -> None:
    """Allow access only to these paths, Python's own files and the system's libraries."""
    version = _landlock_version()
    all_rights = _READ | _WRITE_FILE | _REMOVE_AND_MAKE
    if version >= _WITH_REFER:
        all_rights |= _REFER
    if version >= _WITH_TRUNCATE:
        all_rights |= _TRUNCATE
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if version >= _WITH_SCOPES else 0
    handled = struct.pack("QQQ", all_rights, 0, scopes)
    ruleset = system_call(_CREATE_RULESET, handled, len(handled), 0)

    rights = dict.fromkeys([*_SYSTEM_PATHS, *_python_paths(), *readable], _READ)
    rights |= dict.fromkeys([os.devnull, *writable], all_rights)
    for path in filter(os.path.exists, rights):
        allowed = rights[path] if os.path.isdir(path) else rights[path] & _FILE_RIGHTS
        path_fd = os.open(path, os.O_PATH)
        system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, path_fd), 0)
        os.close(path_fd)
    forgo_privileges()
    system_call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _python_paths() -> list[str]:
    """Return the paths of this Python, of krepro, and of the shared libraries they may need."""
    paths = [sys.executable, sysconfig.get_path("stdlib"), str(Path(__file__).parents[1])]
    search_path = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    for folder in (f"{sys.base_prefix}/lib", *search_path):
        paths += [str(path) for path in Path(folder).glob("*.so*") if path.is_file()]
    return paths


def _limit_calls() -> None:
    """Install a seccomp filter for the system calls that Landlock does not restrict."""
    refuse = bpf.FAIL_WITH | errno.EACCES
    report_missing = bpf.FAIL_WITH | errno.ENOSYS
    report_success = bpf.FAIL_WITH | 0

    # `Path.touch` creates a file only after it has failed to set the file's time to "now".
    # That call passes a path and no time, and must not report success.
    rules = [
        bpf.for_argument(_UTIMENSAT, report_success, position=1, value=0),
        bpf.for_argument(_UTIMENSAT, refuse, position=2, value=0),
    ]
    for groups, action in (
        (_REFUSED_CALLS, refuse),
        (_MISSING_CALLS, report_missing),
        (_IGNORED_CALLS, report_success),
    ):
        for numbers in groups.values():
            rules += [bpf.for_call(number, action) for number in numbers]

    # Either end of a datagram socket pair can send to any address. Linux treats a raw pair as a
    # datagram pair.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        rules.append(bpf.for_argument(_SOCKETPAIR, refuse, position=1, value=kind, mask=0xF))

    # O_TRUNC empties a file even when the file is opened read-only.
    mask = os.O_TRUNC | os.O_ACCMODE
    for number, flags in ((_OPEN, 1), (_OPENAT, 2)):
        rules.append(bpf.for_argument(number, refuse, position=flags, value=os.O_TRUNC, mask=mask))
    bpf.install(rules, for_other_abis=report_missing)


def _landlock_version() -> int:
    """Return the version of Landlock that the system supports, or 0 if it has none."""
    try:
        return system_call(_CREATE_RULESET, 0, 0, _QUERY_VERSION)
    except OSError:
        return 0
