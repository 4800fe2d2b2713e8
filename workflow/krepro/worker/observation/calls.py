"""The system calls of x86-64 Linux that name a path, and what each does to it."""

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

GETDENTS, GETDENTS64, IO_URING_SETUP = 78, 217, 425
SYMLINK, SYMLINKAT, NEWFSTATAT, STATX = 88, 266, 262, 332
OPERANDS = {
    2: _plain(Use.OPEN),  # open
    4: _plain(Use.LOOK),  # stat
    6: _plain(Use.LOOK),  # lstat
    21: _plain(Use.LOOK),  # access
    59: _plain(Use.RUN),  # execve
    76: _plain(Use.LOOK),  # truncate
    80: _plain(Use.LOOK),  # chdir
    82: _TWO_PLAIN,  # rename
    83: _plain(Use.MAKE_FOLDER),  # mkdir
    84: _plain(Use.LOOK),  # rmdir
    85: _plain(Use.REPLACE),  # creat
    86: (Operand(Use.READ, 0), Operand(Use.CREATE, 1)),  # link
    87: _plain(Use.LOOK),  # unlink
    SYMLINK: (Operand(Use.CREATE, 1),),
    89: _plain(Use.LOOK),  # readlink
    90: _plain(Use.LOOK),  # chmod
    137: _plain(Use.LOOK),  # statfs
    191: _plain(Use.LOOK),  # getxattr
    192: _plain(Use.LOOK),  # lgetxattr
    194: _plain(Use.LOOK),  # listxattr
    195: _plain(Use.LOOK),  # llistxattr
    257: _at(Use.OPEN),  # openat
    258: _at(Use.MAKE_FOLDER),  # mkdirat
    NEWFSTATAT: _at(Use.LOOK),
    263: _at(Use.LOOK),  # unlinkat
    264: _TWO_AT,  # renameat
    265: (Operand(Use.READ, 1, 0), Operand(Use.CREATE, 3, 2)),  # linkat
    SYMLINKAT: (Operand(Use.CREATE, 2, 1),),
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
# The C library asks about a file that is already open with these. The value is the flags' argument.
ALSO_FOR_OPEN_FILES = {NEWFSTATAT: 3, STATX: 2}


def use_of_open(flags: int) -> Use:
    if flags & os.O_TRUNC:
        return Use.REPLACE if flags & os.O_CREAT else Use.LOOK
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return Use.CREATE
    if flags & os.O_ACCMODE == os.O_WRONLY:
        return Use.APPEND if flags & os.O_CREAT else Use.LOOK
    return Use.UPDATE if flags & os.O_CREAT else Use.READ
