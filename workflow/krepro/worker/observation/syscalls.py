"""The x86-64 Linux system calls that the observer intercepts, and how each one accesses its paths."""

import enum
import os
from typing import NamedTuple


class Access(enum.Enum):
    """What a system call does to a path."""

    LOOKUP = enum.auto()  # learns whether the path exists, and its type
    READ = enum.auto()
    EXECUTE = enum.auto()
    UPDATE = enum.auto()  # reads the file, and creates it if it is missing
    REPLACE = enum.auto()  # creates the file, or discards its old content
    CREATE = enum.auto()  # creates the file, and fails if it exists
    MAKE_FOLDER = enum.auto()
    APPEND = enum.auto()  # writes to the file without reading it
    OPEN = enum.auto()  # one of the above, as the flags in the next argument decide
    OPEN_HOW = enum.auto()  # like OPEN, but the next argument points to the flags


class PathArgument(NamedTuple):
    """An argument of a system call that holds a path."""

    access: Access
    position: int  # the index of the argument
    dir_fd_position: int | None = None  # the index of the folder that a relative path starts from


def _plain(access: Access) -> tuple[PathArgument, ...]:
    """Return the path arguments of a call of the form `open(path, ...)`."""
    return (PathArgument(access, 0),)


def _at(access: Access) -> tuple[PathArgument, ...]:
    """Return the path arguments of a call of the form `openat(dir_fd, path, ...)`."""
    return (PathArgument(access, 1, 0),)


_RENAME_PLAIN = (PathArgument(Access.READ, 0), PathArgument(Access.REPLACE, 1))
_RENAME_AT = (PathArgument(Access.READ, 1, 0), PathArgument(Access.REPLACE, 3, 2))

OPEN, OPENAT, LINK, LINKAT, UNLINK, UNLINKAT = 2, 257, 86, 265, 87, 263
STAT, FSTAT, LSTAT, STATFS, NEWFSTATAT, STATX = 4, 5, 6, 137, 262, 332
GETDENTS, GETDENTS64, IO_URING_SETUP = 78, 217, 425
CLOCK_GETTIME, GETTIMEOFDAY, TIME, GETRANDOM = 228, 96, 201, 318
UNAME, SYSINFO, SCHED_GETAFFINITY, SOCKET, FUTEX = 63, 99, 204, 41, 202
FUTEX_CLOCK_REALTIME = 256

# The calls that `FixedMachine` answers.
MACHINE_CALLS = (
    CLOCK_GETTIME,
    GETTIMEOFDAY,
    TIME,
    GETRANDOM,
    UNAME,
    SYSINFO,
    SCHED_GETAFFINITY,
    SOCKET,
)
WALL_CLOCKS = (0, 5, 11)  # CLOCK_REALTIME, CLOCK_REALTIME_COARSE and CLOCK_TAI

# Each of these holds a call and its variants.
STAT_CALLS = (STAT, LSTAT, NEWFSTATAT, STATX)
ACCESS_CALLS = (21, 269, 439)
GETXATTR_CALLS = (191, 192)
LISTXATTR_CALLS = (194, 195)
READLINK_CALLS = (89, 267)
SYMLINK_CALLS = (88, 266)
RENAME_CALLS = (82, 264, 316)

PATH_ARGUMENTS = {
    OPEN: _plain(Access.OPEN),
    STAT: _plain(Access.LOOKUP),
    LSTAT: _plain(Access.LOOKUP),
    21: _plain(Access.LOOKUP),  # access
    59: _plain(Access.EXECUTE),  # execve
    76: _plain(Access.LOOKUP),  # truncate
    80: _plain(Access.LOOKUP),  # chdir
    82: _RENAME_PLAIN,  # rename
    83: _plain(Access.MAKE_FOLDER),  # mkdir
    84: _plain(Access.LOOKUP),  # rmdir
    85: _plain(Access.REPLACE),  # creat
    LINK: (PathArgument(Access.READ, 0), PathArgument(Access.CREATE, 1)),
    UNLINK: _plain(Access.LOOKUP),
    88: (PathArgument(Access.CREATE, 1),),  # symlink
    89: _plain(Access.LOOKUP),  # readlink
    90: _plain(Access.LOOKUP),  # chmod
    133: _plain(Access.CREATE),  # mknod
    STATFS: _plain(Access.LOOKUP),
    191: _plain(Access.LOOKUP),  # getxattr
    192: _plain(Access.LOOKUP),  # lgetxattr
    194: _plain(Access.LOOKUP),  # listxattr
    195: _plain(Access.LOOKUP),  # llistxattr
    OPENAT: _at(Access.OPEN),
    258: _at(Access.MAKE_FOLDER),  # mkdirat
    259: _at(Access.CREATE),  # mknodat
    NEWFSTATAT: _at(Access.LOOKUP),
    UNLINKAT: _at(Access.LOOKUP),
    264: _RENAME_AT,  # renameat
    LINKAT: (PathArgument(Access.READ, 1, 0), PathArgument(Access.CREATE, 3, 2)),
    266: (PathArgument(Access.CREATE, 2, 1),),  # symlinkat
    267: _at(Access.LOOKUP),  # readlinkat
    268: _at(Access.LOOKUP),  # fchmodat
    269: _at(Access.LOOKUP),  # faccessat
    303: _at(Access.READ),  # name_to_handle_at
    316: _RENAME_AT,  # renameat2
    322: _at(Access.EXECUTE),  # execveat
    STATX: _at(Access.LOOKUP),
    437: _at(Access.OPEN_HOW),  # openat2
    439: _at(Access.LOOKUP),  # faccessat2
}


def writes_whole_file(access: Access, path: str) -> bool:
    """Return whether, after this access, all of the file's content comes from the compile."""
    if access is Access.REPLACE:
        return not os.path.isdir(path) and (os.access(path, os.W_OK) or not os.path.lexists(path))
    return access in (Access.CREATE, Access.APPEND, Access.UPDATE) and not os.path.lexists(path)


def access_for_open_flags(flags: int) -> Access:
    """Return the kind of access that open(2) makes with these flags."""
    if flags & os.O_TRUNC:
        return Access.REPLACE if flags & os.O_CREAT else Access.LOOKUP
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return Access.CREATE
    if flags & os.O_ACCMODE == os.O_WRONLY:
        return Access.APPEND if flags & os.O_CREAT else Access.LOOKUP
    return Access.UPDATE if flags & os.O_CREAT else Access.READ
