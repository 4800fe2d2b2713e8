"""Hide the host's files and programs from a compile, so that every machine looks the same to it.

What stays visible is what any program needs: shared libraries as the dynamic loader opens them, a
few devices, and the POSIX utilities below. A compile also sees what it has written itself.
"""

import os
import re
from dataclasses import replace

from krepro.common.inputs import FOLDER_MARK, parents
from krepro.worker.observation.calls import Use, is_made_by
from krepro.worker.observation.seen import Seen

# POSIX says what each of these prints, and none of them reports on the machine.
UTILITIES = (
    "[ awk basename bash cat chmod cmp comm cp cut dirname echo env expr false find grep head join "
    "ln ls mkdir mktemp mv od paste printf rm rmdir sed seq sh sleep sort tail tee test touch tr "
    "true uniq wc xargs"
).split()
_FOLDERS = {"/bin", "/dev", "/dev/shm", "/proc", "/tmp", "/usr", "/usr/bin", "/var", "/var/tmp"}
_ALWAYS_VISIBLE = re.compile(
    rf"(/usr)?/bin/({'|'.join(map(re.escape, UTILITIES))})"
    r"|/dev/(null|zero|tty|stdin|stdout|stderr|fd(/\d+)?)"
    r"|/proc/(self|thread-self|\d+)(/(exe|cwd|maps|task|fd(/\d+)?))?"
)
# Compilers probe these in every run, so a hidden file there is no news.
_SYSTEM = ("/bin/", "/dev/", "/etc/", "/lib", "/proc/", "/run/", "/sbin/", "/sys/", "/usr/")


def is_always_visible(path: str) -> bool:
    return _ALWAYS_VISIBLE.fullmatch(path) is not None


def is_of_the_system(path: str) -> bool:
    return path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")


class Host:
    """What one group's compiles have done to the host's paths."""

    def __init__(self, *, is_hidden: bool) -> None:
        """Only the rebuild of an earlier release's object sees the host, as its first compile did."""
        self._is_hidden = is_hidden
        self._own: set[str] = set()  # the files that it wrote, and the folders that it asked for
        self._new_folders: set[str] = set()
        self._ever_own: set[str] = set()
        self._denied: set[str] = set()  # someone's files, which it was told do not exist
        self._asked_for: set[str] = set()  # paths that exist, and are not its own

    def forget(self) -> None:
        """Hide again what the last object made."""
        self._own.clear()
        self._new_folders.clear()

    def may_use(self, path: str, use: Use) -> bool:
        """Note a call, and return whether it may go ahead."""
        real = os.path.realpath(path)
        if real in self._own or real in _FOLDERS:
            return True
        if real in self._denied:
            self._asked_for.add(os.path.normpath(path))
            return False  # it would write its defaults over that file
        if use is Use.MAKE_FOLDER or is_made_by(use, real):
            if use is Use.MAKE_FOLDER and not os.path.lexists(real):
                self._new_folders.add(real)
            self._own.update([real, *parents(real)])
            self._ever_own.add(real)
            return True
        if use in (Use.APPEND, Use.CREATE):  # neither reads the file
            return True
        if use is Use.UPDATE and os.path.isfile(real) and os.path.getsize(real) == 0:
            self._own.add(real)  # a lock file
            return True
        if os.path.exists(real):
            self._asked_for.add(os.path.normpath(path))
            if self._is_hidden and real not in self._ever_own and os.path.isfile(real):
                self._denied.add(real)
        return not self._is_hidden

    def note_rename(self, old: str, new: str) -> None:
        """Keep the compile's own files visible when it moves their folder."""
        old, new = os.path.realpath(old), os.path.realpath(new)
        for paths in (self._own, self._new_folders):
            moved = [path for path in paths if f"{path}/".startswith(f"{old}/")]
            paths.update(new + path.removeprefix(old) for path in moved)

    def listing(self, folder: str) -> tuple[str, ...] | None:
        """Return the names to give the compile, or None to leave that to the system."""
        if not self._is_hidden or folder in self._new_folders or is_always_visible(folder):
            return None
        own = (path for path in self._own if os.path.dirname(path) == folder)
        return tuple(
            os.path.basename(path) + (FOLDER_MARK if os.path.isdir(path) else "")
            for path in sorted(filter(os.path.lexists, own))
        )

    def added_to(self, seen: Seen) -> Seen:
        """Return the notes of a stretch with those of the host, and start the next stretch."""
        asked_for, self._asked_for = frozenset(self._asked_for), set()
        has_left_files = seen.has_left_files or any(map(os.path.isfile, self._own))
        seen = replace(seen, has_left_files=has_left_files)
        if self._is_hidden:
            return replace(seen, hidden=seen.hidden | asked_for)
        return replace(seen, has_read_the_host=not all(map(is_of_the_system, asked_for)))
