"""Confine a process and its children, so that another commit's code can be run safely.

Landlock limits which files they can read and write. A seccomp filter takes away the network, and
the few other calls that reach beyond the process. See landlock(7) and <linux/landlock.h>.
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
from krepro.common.orders import Sandbox

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_THE_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_REMOVE_AND_MAKE, _REFER, _TRUNCATE = 0x1FF0, 1 << 13, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_WITH_REFER, _WITH_TRUNCATE, _WITH_SCOPES = 2, 3, 6  # the version of Landlock that added each

# Not all of /usr or /etc, where some systems keep homes and keys.
_SYSTEM = (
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
# Landlock covers none of these. They report success, as copying a file calls them.
_IGNORED_CALLS = {
    "chmod": [90, 91, 268, 452],
    "chown": [92, 93, 94, 260],
    "utime": [132, 235, 261, _UTIMENSAT],
    "extended attributes": [188, 189, 190, 197, 198, 199, 463, 466],
}


def obstacle() -> str | None:
    """Return why this system cannot confine a process, or None if it can."""
    if os.uname().machine != "x86_64" or _version() == 0:
        return "this system has no Landlock, which needs Linux 5.13 on x86-64"
    return None if bpf.is_available() else "this system does not allow a seccomp filter"


def confine_the_server(sandbox: Sandbox) -> None:
    """Confine a worker before it starts. Its observer needs /proc, to answer the compiles."""
    _limit_files(sandbox.readable, [*sandbox.writable, "/proc"])
    _limit_calls()
    drop_capabilities()


def confine_a_compile(sandbox: Sandbox) -> None:
    """Also take /proc away from a child of that server, since it tells of other processes."""
    _limit_files([*sandbox.readable, "/proc/self"], sandbox.writable)


def _limit_files(readable: Sequence[str], writable: Sequence[str]) -> None:
    version = _version()
    everything = _READ | _WRITE_FILE | _REMOVE_AND_MAKE
    everything |= _REFER if version >= _WITH_REFER else 0
    everything |= _TRUNCATE if version >= _WITH_TRUNCATE else 0
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if version >= _WITH_SCOPES else 0
    handled = struct.pack("QQQ", everything, 0, scopes)
    rules = system_call(_CREATE_RULESET, handled, len(handled), 0)

    rights = dict.fromkeys([*_SYSTEM, *_python(), *readable], _READ)
    rights |= dict.fromkeys([os.devnull, *writable], everything)
    for path in filter(os.path.exists, rights):
        allowed = rights[path] if os.path.isdir(path) else rights[path] & _OF_A_FILE
        place = os.open(path, os.O_PATH)
        system_call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", allowed, place), 0)
        os.close(place)
    forgo_privileges()
    system_call(_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _python() -> list[str]:
    """Return the files of this Python and of krepro, with the shared libraries that they may need."""
    paths = [sys.executable, sysconfig.get_path("stdlib"), str(Path(__file__).parents[1])]
    search_path = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    for folder in (f"{sys.base_prefix}/lib", *search_path):
        paths += [str(path) for path in Path(folder).glob("*.so*") if path.is_file()]
    return paths


def _limit_calls() -> None:
    refuse = bpf.FAIL_WITH | errno.EACCES
    # `Path.touch` makes a file only if setting its time to "now" fails. That call has a path and no time.
    rules = [
        bpf.for_argument(_UTIMENSAT, bpf.FAIL_WITH | 0, position=1, value=0),
        bpf.for_argument(_UTIMENSAT, refuse, position=2, value=0),
    ]
    for groups, action in (
        (_REFUSED_CALLS, refuse),
        (_MISSING_CALLS, bpf.FAIL_WITH | errno.ENOSYS),
        (_IGNORED_CALLS, bpf.FAIL_WITH | 0),
    ):
        rules += [bpf.for_call(number, action) for numbers in groups.values() for number in numbers]
    # One end of a pair of datagram sockets can send to any address. Linux takes raw ones for those.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        rules.append(bpf.for_argument(_SOCKETPAIR, refuse, position=1, value=kind, mask=0xF))
    mask = os.O_TRUNC | os.O_ACCMODE  # opening a file only to read it can empty it too
    for number, flags in ((_OPEN, 1), (_OPENAT, 2)):
        rules.append(bpf.for_argument(number, refuse, position=flags, value=os.O_TRUNC, mask=mask))
    bpf.install(rules, for_other_abis=bpf.FAIL_WITH | errno.ENOSYS)


def _version() -> int:
    try:
        return system_call(_CREATE_RULESET, 0, 0, _ASK_FOR_THE_VERSION)
    except OSError:
        return 0
