"""The system calls of x86-64 Linux that the observer is told of, and what each does to its paths."""

import enum
import os
from typing import NamedTuple


class Use(enum.Enum):
    """What a call does to a path."""

    LOOK = enum.auto()  # learns whether it exists, and what it is
    READ = enum.auto()
    RUN = enum.auto()
    UPDATE = enum.auto()  # reads it, and makes it if it is missing
    REPLACE = enum.auto()  # its content is the compile's own from now on
    CREATE = enum.auto()  # the same, unless it exists
    MAKE_FOLDER = enum.auto()
    APPEND = enum.auto()  # writes to it without reading
    OPEN = enum.auto()  # one of those, by the flags in the next argument
    OPEN_HOW = enum.auto()  # the same, with a pointer to the flags


class Operand(NamedTuple):
    """One path among a call's arguments."""

    use: Use
    path: int  # which argument holds the path
    start: int | None = None  # and which holds the folder that a relative one starts from


def _plain(use: Use) -> tuple[Operand, ...]:
    return (Operand(use, 0),)


def _at(use: Use) -> tuple[Operand, ...]:
    return (Operand(use, 1, 0),)


_TWO_PLAIN = (Operand(Use.READ, 0), Operand(Use.REPLACE, 1))
_TWO_AT = (Operand(Use.READ, 1, 0), Operand(Use.REPLACE, 3, 2))

OPEN, OPENAT, LINK, LINKAT, UNLINK, UNLINKAT = 2, 257, 86, 265, 87, 263
STAT, FSTAT, LSTAT, STATFS, NEWFSTATAT, STATX = 4, 5, 6, 137, 262, 332
GETDENTS, GETDENTS64, IO_URING_SETUP = 78, 217, 425
CLOCK_GETTIME, GETTIMEOFDAY, TIME, GETRANDOM = 228, 96, 201, 318
UNAME, SYSINFO, SCHED_GETAFFINITY, SOCKET, FUTEX = 63, 99, 204, 41, 202
FUTEX_CLOCK_REALTIME = 256

ABOUT_THE_MACHINE = (
    CLOCK_GETTIME,
    GETTIMEOFDAY,
    TIME,
    GETRANDOM,
    UNAME,
    SYSINFO,
    SCHED_GETAFFINITY,
    SOCKET,
)
WALL_CLOCKS = (0, 5, 11)  # CLOCK_REALTIME, its coarse form, and CLOCK_TAI

# Each of these is a call and its newer forms.
ASK_FOR_STATUS = (STAT, LSTAT, NEWFSTATAT, STATX)
ASK_FOR_ACCESS = (21, 269, 439)
READ_AN_ATTRIBUTE = (191, 192)
LIST_ATTRIBUTES = (194, 195)
READ_A_LINK = (89, 267)
MAKE_A_LINK = (88, 266)
RENAME = (82, 264, 316)

OPERANDS = {
    OPEN: _plain(Use.OPEN),
    STAT: _plain(Use.LOOK),
    LSTAT: _plain(Use.LOOK),
    21: _plain(Use.LOOK),  # access
    59: _plain(Use.RUN),  # execve
    76: _plain(Use.LOOK),  # truncate
    80: _plain(Use.LOOK),  # chdir
    82: _TWO_PLAIN,  # rename
    83: _plain(Use.MAKE_FOLDER),  # mkdir
    84: _plain(Use.LOOK),  # rmdir
    85: _plain(Use.REPLACE),  # creat
    LINK: (Operand(Use.READ, 0), Operand(Use.CREATE, 1)),
    UNLINK: _plain(Use.LOOK),
    88: (Operand(Use.CREATE, 1),),  # symlink
    89: _plain(Use.LOOK),  # readlink
    90: _plain(Use.LOOK),  # chmod
    133: _plain(Use.CREATE),  # mknod
    STATFS: _plain(Use.LOOK),
    191: _plain(Use.LOOK),  # getxattr
    192: _plain(Use.LOOK),  # lgetxattr
    194: _plain(Use.LOOK),  # listxattr
    195: _plain(Use.LOOK),  # llistxattr
    OPENAT: _at(Use.OPEN),
    258: _at(Use.MAKE_FOLDER),  # mkdirat
    259: _at(Use.CREATE),  # mknodat
    NEWFSTATAT: _at(Use.LOOK),
    UNLINKAT: _at(Use.LOOK),
    264: _TWO_AT,  # renameat
    LINKAT: (Operand(Use.READ, 1, 0), Operand(Use.CREATE, 3, 2)),
    266: (Operand(Use.CREATE, 2, 1),),  # symlinkat
    267: _at(Use.LOOK),  # readlinkat
    268: _at(Use.LOOK),  # fchmodat
    269: _at(Use.LOOK),  # faccessat
    303: _at(Use.READ),  # name_to_handle_at
    316: _TWO_AT,  # renameat2
    322: _at(Use.RUN),  # execveat
    STATX: _at(Use.LOOK),
    437: _at(Use.OPEN_HOW),  # openat2
    439: _at(Use.LOOK),  # faccessat2
}


def is_made_by(use: Use, path: str) -> bool:
    """Return whether the file's whole content is the compile's own after such a call."""
    if use is Use.REPLACE:
        return not os.path.isdir(path) and (os.access(path, os.W_OK) or not os.path.lexists(path))
    return use in (Use.CREATE, Use.APPEND, Use.UPDATE) and not os.path.lexists(path)


def use_of_open(flags: int) -> Use:
    if flags & os.O_TRUNC:
        return Use.REPLACE if flags & os.O_CREAT else Use.LOOK
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return Use.CREATE
    if flags & os.O_ACCMODE == os.O_WRONLY:
        return Use.APPEND if flags & os.O_CREAT else Use.LOOK
    return Use.UPDATE if flags & os.O_CREAT else Use.READ
