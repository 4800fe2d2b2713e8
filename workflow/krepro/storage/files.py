"""Read, write and compare files and folders.

`write_atomically` replaces a link. `write_result`, which is for a file that the user named, writes
through one.
"""

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

from krepro.common.digests import sha256_of_parts
from krepro.errors import KreproError
from krepro.formats.urls import is_url

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_CHUNK_BYTES = 1 << 16
_AT_CWD, _RENAME_EXCHANGE = -100, 2


def user_folder(variable: str, name: str) -> Path:
    """Return the folder that an environment variable names, or else `name` in the user's cache."""
    configured = os.environ.get(variable, "")
    if is_url(configured):
        raise KreproError(
            f"{variable} is a URL, but it must be a folder of this machine; "
            f"name one, or run `unset {variable}`"
        )
    if configured:
        return Path(configured).expanduser().absolute()
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache, "krepro", name)


def cache_folder() -> Path:
    """Return the folder of the content cache."""
    return user_folder("KREPRO_CACHE_DIR", "objects")


def read_if_present(path: Path | str) -> bytes | None:
    """Return the content of a regular file, or None for anything else.

    A FIFO gives None too, so that it cannot hang a check.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    descriptor = os.open(path, _READ_FLAGS)
    try:
        parts = [os.read(descriptor, status.st_size + 1)]
        if len(parts[0]) == status.st_size:  # It asked for a byte more, so this is the whole file.
            return parts[0]
        while parts[-1]:
            parts.append(os.read(descriptor, _CHUNK_BYTES))
    finally:
        os.close(descriptor)
    return b"".join(parts)


def sha256_if_present(path: Path | str) -> str | None:
    """Return the SHA-256 of a regular file of any size, or None for anything else."""
    if not os.path.isfile(path):
        return None
    descriptor = os.open(path, _READ_FLAGS)
    try:
        return sha256_of_parts(iter(lambda: os.read(descriptor, _CHUNK_BYTES), b""))
    finally:
        os.close(descriptor)


def write_file(path: Path | str, content: bytes | Iterable[bytes]) -> None:
    """Write bytes, or their parts, to a file. Any error names the file."""
    try:
        with open(path, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace a file in one step, creating its folder if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Processes on two machines may have the same id, and write the same file.
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        write_file(partial, content)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_if_changed(path: Path, content: bytes) -> bool:
    """Write a file unless it has this content, and return whether it changed. A link stays a link."""
    has_changed = content != read_if_present(path)
    if has_changed:
        write_atomically(Path(os.path.realpath(path)), content)
    return has_changed


def write_result(path: Path, content: bytes) -> None:
    """Write a file that the user named. A link, a pipe or a device is written to, and never replaced."""
    if stream := _standard_stream_at(path):
        # Opening the file again would write over what the stream has already put there.
        stream.flush()
        stream.buffer.write(content)
        stream.flush()
    elif is_stream(path):
        with path.open("ab") as opened:
            opened.write(content)
    else:
        write_atomically(Path(os.path.realpath(path)), content)


def is_stream(path: Path) -> bool:
    """Return whether a path must never be deleted or replaced by a result.

    That is so for an open descriptor such as /dev/fd/3, and for all that exists and is no regular
    file: a pipe, a device, and also a folder.
    """
    # /dev/stdin and its like are links to a descriptor, which may be closed or be a regular file.
    names = [path, path.parent / path.readlink()] if path.is_symlink() else [path]
    is_descriptor = os.path.realpath("/dev/fd") in [os.path.realpath(name.parent) for name in names]
    is_special = path.exists() and not path.is_file()
    return is_descriptor or is_special or _standard_stream_at(path) is not None


def _standard_stream_at(path: Path) -> TextIO | None:
    """Return this process's stdout or stderr if a path such as /dev/stdout leads to it, or else None."""
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError):
            if stream and os.path.samestat(path.stat(), os.fstat(stream.fileno())):
                return stream
    return None


def content_with_text(path: Path, text: str) -> bytes:
    """Return a file's content with `text` appended on a new line. Nothing is written."""
    content = read_if_present(path) or b""
    if text and content and not content.endswith(b"\n"):
        content += b"\n"
    return content + text.encode()


def content_with_lines(path: Path, lines: Iterable[str]) -> bytes:
    """Return a file's content with the lines that it lacks appended. Nothing is written."""
    present = (read_if_present(path) or b"").decode(errors="replace").splitlines()
    return content_with_text(path, "".join(f"{line}\n" for line in lines if line not in present))


def list_files(folder: Path | str, prefix: str = "") -> dict[str, os.DirEntry[str]]:
    """Return everything below a folder except folders, by sorted `/`-separated path.

    Each path starts with `prefix`. Links to folders are listed, and not followed.
    """
    files: dict[str, os.DirEntry[str]] = {}
    pending = [(os.fspath(folder), prefix)]
    while pending:
        path, path_prefix = pending.pop()
        with (
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(path) as entries,
        ):
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{path_prefix}{entry.name}/"))
                else:
                    files[path_prefix + entry.name] = entry
    return dict(sorted(files.items()))


def write_tree(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files below a folder, creating subfolders as needed. This is not atomic."""
    make_folders(folder, files)
    for name, content in files.items():
        write_file(f"{folder}/{name}", content)


def make_folders(folder: Path, files: Iterable[str]) -> None:
    """Create a folder, and the folders below it that files with these paths need."""
    for parent in {"", *map(os.path.dirname, files)}:
        (folder / parent).mkdir(parents=True, exist_ok=True)


def link_if_unshared(file: str, destination: str) -> bool:
    """Create a hard link to a regular file, and return whether that worked.

    A file that already has a hard link is refused, because a cache may be sharing it.
    """
    try:
        status = os.lstat(file)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            return False
        os.link(file, destination)
    except OSError:
        return False
    return True


def are_hard_links(one: str, other: str) -> bool:
    """Return whether two paths are hard links to the same file."""
    try:
        status = os.lstat(one)
        # Some file systems give every file the same inode number, so that alone proves nothing.
        if status.st_nlink <= 1 or status.st_ino <= 0:
            return False
        return os.path.samestat(status, os.lstat(other))
    except OSError:
        return False


def tree_differences(folder: Path, files: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    """Yield each path where a folder differs from `files`: "missing", "extra" or "changed"."""
    present = list_files(folder)
    for name in sorted(present.keys() | files.keys()):
        if name not in present:
            yield name, "missing"
        elif name not in files:
            yield name, "extra"
        elif present[name].is_symlink() or read_if_present(present[name].path) != files[name]:
            yield name, "changed"


def swap_in(new: Path, destination: Path) -> None:
    """Move `new` to `destination`. Whatever was at `destination` ends up at `new`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(destination):
        new.rename(destination)
    elif not _exchange(new, destination):
        old = new.with_name(new.name + ".old")
        remove(old)
        destination.rename(old)
        new.rename(destination)
        old.rename(new)


def move(source: Path, destination: Path) -> None:
    """Rename a path, or copy and then delete it if it moves to another file system.

    `source` stays complete until `destination` is complete.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, destination, symlinks=True, copy_function=shutil.copy)
            source = source.rename(source.with_name(f"{source.name}.moved"))
        elif source.is_symlink() or source.is_file():  # A pipe or a socket has no content to copy.
            shutil.copy(source, destination, follow_symlinks=False)
        remove(source)


def remove_empty_folders(folder: Path) -> None:
    """Remove the empty folders below a folder, and the folder itself if it is then empty.

    Unlike `remove`, this never deletes a file.
    """
    for path, _, _ in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(path)


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _exchange(one: Path, other: Path) -> bool:
    """Exchange two paths atomically, and return whether that worked.

    Only Linux can do this, and not on every file system.
    """
    if sys.platform != "linux":
        return False
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = (_AT_CWD, bytes(one), _AT_CWD, bytes(other), _RENAME_EXCHANGE)
    return rename is not None and rename(*arguments) == 0
