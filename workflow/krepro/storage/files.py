"""File operations that leave the old state or the new one, and never write through a link."""

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from krepro.errors import KreproError

_AT_CWD, _RENAME_EXCHANGE = -100, 2


def user_folder(variable: str, name: str) -> Path:
    """The folder that an environment variable names, or one of its own in the user's cache."""
    if "://" in os.environ.get(variable, ""):
        raise KreproError(
            f"{variable} is a URL, but it must be a folder of this machine; "
            f"name one, or run `unset {variable}`"
        )
    if os.environ.get(variable):
        return Path(os.environ[variable]).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "krepro", name)


def cache_folder() -> Path:
    return user_folder("KREPRO_CACHE_DIR", "objects")


def read_if_present(path: Path | str) -> bytes | None:
    """None for anything but a regular file: a FIFO must not hang a check."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        parts = [os.read(descriptor, status.st_size + 1)]
        while parts[-1]:
            parts.append(os.read(descriptor, 1 << 16))
    finally:
        os.close(descriptor)
    return parts[0] if len(parts) <= 2 else b"".join(parts)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def appended(path: Path, text: str) -> bytes:
    """A file's content, with text added on a line of its own."""
    content = read_if_present(path) or b""
    if text and content and not content.endswith(b"\n"):
        content += b"\n"
    return content + text.encode()


def with_lines(path: Path, lines: Iterable[str]) -> bytes:
    """A file's content, with those of the lines that it lacks."""
    present = (read_if_present(path) or b"").decode(errors="replace").splitlines()
    return appended(path, "".join(f"{line}\n" for line in lines if line not in present))


def list_files(folder: Path | str, prefix: str = "") -> dict[str, os.DirEntry[str]]:
    """Everything below a folder but folders, by `/`-separated path. Links are not entered."""
    found: dict[str, os.DirEntry[str]] = {}
    pending = [(os.fspath(folder), prefix)]
    while pending:
        path, start = pending.pop()
        with (
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(path) as entries,
        ):
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{start}{entry.name}/"))
                else:
                    found[start + entry.name] = entry
    return dict(sorted(found.items()))


def write_tree(folder: Path, files: Mapping[str, bytes]) -> None:
    for parent in {folder, *((folder / name).parent for name in files)}:
        parent.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        try:
            (folder / name).write_bytes(content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(folder / name)) from None


def link_if_alone(file: str, place: str) -> bool:
    """Give a regular file a second name, unless it has one, as in a cache. Returns whether it could."""
    try:
        status = os.lstat(file)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            return False
        os.link(file, place)
    except OSError:
        return False
    return True


def is_the_same_file(one: str, other: str) -> bool:
    """Whether they are two names of it. Some file systems give every file the same number."""
    try:
        status = os.lstat(one)
        return (
            status.st_nlink > 1 and status.st_ino > 0 and os.path.samestat(status, os.lstat(other))
        )
    except OSError:
        return False


def tree_differences(folder: Path, files: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    """Each path at which a folder is not `files`, and whether it is missing, extra or changed."""
    present = list_files(folder)
    for name in sorted(present.keys() | files.keys()):
        if name not in present:
            yield name, "missing"
        elif name not in files:
            yield name, "extra"
        elif present[name].is_symlink() or read_if_present(present[name].path) != files[name]:
            yield name, "changed"


def sync_tree(folder: Path, files: Mapping[str, bytes], aside: Path) -> bool:
    """Make a folder hold exactly `files`, in one step. Returns whether it had to change."""
    if not folder.is_symlink() and next(tree_differences(folder, files), None) is None:
        return False
    remove(aside)
    try:
        write_tree(aside, files)
        swap_in(aside, folder)
    finally:
        remove(aside)
    return True


def swap_in(new: Path, place: Path) -> None:
    """Put `new` at `place`. What was there, if anything, ends up at `new`."""
    place.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(place):
        new.rename(place)
    elif not _exchange(new, place):
        old = new.with_name(new.name + ".old")
        remove(old)
        place.rename(old)
        new.rename(place)
        old.rename(new)


def move(source: Path, place: Path) -> None:
    """Rename, or copy to another file system. `source` stays whole until `place` is."""
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(place)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, place, symlinks=True, copy_function=shutil.copy)
            source = source.rename(source.with_name(f"{source.name}.moved"))
        elif source.is_symlink() or source.is_file():  # a pipe or a socket holds nothing
            shutil.copy(source, place, follow_symlinks=False)
        remove(source)


def remove_empty_folders(folder: Path) -> None:
    """Those below it, and then the folder itself. Unlike `remove`, it can take no file along."""
    for path, _, _ in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _exchange(one: Path, other: Path) -> bool:
    """Linux can exchange two paths atomically, on most file systems."""
    if sys.platform != "linux":
        return False
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = (_AT_CWD, bytes(one), _AT_CWD, bytes(other), _RENAME_EXCHANGE)
    return rename is not None and rename(*arguments) == 0
