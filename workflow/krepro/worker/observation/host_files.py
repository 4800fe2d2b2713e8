"""Hide the host's files and programs from a compile, so that every machine looks the same to it.

Only what every program needs stays visible: the shared libraries that the dynamic loader opens, a
few devices, and the POSIX utilities below. A compile also sees the files that it wrote itself.
"""

import os
import re
from dataclasses import replace

from krepro.common.inputs import FOLDER_MARK, parents
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.observation.syscalls import Access, writes_whole_file

# POSIX specifies the output of each of these, and none of them reports on the machine.
_UTILITIES = (
    "[ awk basename bash cat chmod cmp comm cp cut dirname echo env expr false find grep head join "
    "ln ls mkdir mktemp mv od paste printf rm rmdir sed seq sh sleep sort tail tee test touch tr "
    "true uniq wc xargs"
).split()
_VISIBLE_FOLDERS = set("/bin /dev /dev/shm /proc /tmp /usr /usr/bin /var /var/tmp".split())
_ALWAYS_VISIBLE = re.compile(
    rf"(/usr)?/bin/({'|'.join(map(re.escape, _UTILITIES))})"
    r"|/dev/(null|zero|tty|stdin|stdout|stderr|fd(/\d+)?)"
    r"|/proc/(self|thread-self|\d+)(/(exe|cwd|maps|task|fd(/\d+)?))?"
)
_SYSTEM = ("/bin/", "/dev/", "/etc/", "/lib", "/proc/", "/run/", "/sbin/", "/sys/", "/usr/")


def is_always_visible(path: str) -> bool:
    """Return whether a path is a utility, device or /proc entry that every compile may use."""
    return _ALWAYS_VISIBLE.fullmatch(path) is not None


def is_system_path(path: str) -> bool:
    """Return whether a path is in a system folder, which compilers probe in every run."""
    return path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")


class HostFiles:
    """Decides which of the host's paths one group's compiles may access, and tracks their writes.

    `is_hidden` is False only for the rebuild of an earlier release's object, which has to see the
    host as its first compile did.
    """

    def __init__(self, *, is_hidden: bool) -> None:
        self._is_hidden = is_hidden
        self._own: set[str] = set()  # files that the compile wrote, and folders that it created
        self._new_folders: set[str] = set()  # the folders among those that did not exist before
        self._ever_own: set[str] = set()  # the same as `_own`, but for all objects so far
        self._denied: set[str] = set()  # foreign files that were reported to it as missing
        self._requested: set[str] = set()  # existing foreign paths that it accessed in this phase

    def forget_written(self) -> None:
        """Hide the paths that the previous object wrote."""
        self._own.clear()
        self._new_folders.clear()

    def check_access(self, path: str, access: Access) -> bool:
        """Record an access to a path of the host, and return whether it may proceed."""
        real = os.path.realpath(path)
        if real in self._own or real in _VISIBLE_FOLDERS:
            return True
        if real in self._denied:
            # The compile believes that this file is missing, and might write its defaults over it.
            self._requested.add(os.path.normpath(path))
            return False
        if access is Access.MAKE_FOLDER or writes_whole_file(access, real):
            if access is Access.MAKE_FOLDER and not os.path.lexists(real):
                self._new_folders.add(real)
            self._own.update([real, *parents(real)])
            self._ever_own.add(real)
            return True
        if access in (Access.APPEND, Access.CREATE):  # Neither of these reads the file.
            return True
        if access is Access.UPDATE and os.path.isfile(real) and os.path.getsize(real) == 0:
            self._own.add(real)  # An empty file reveals nothing, and usually serves as a file lock.
            return True
        if os.path.exists(real):
            self._requested.add(os.path.normpath(path))
            if self._is_hidden and real not in self._ever_own and os.path.isfile(real):
                self._denied.add(real)
        return not self._is_hidden

    def record_rename(self, old: str, new: str) -> None:
        """Keep the compile's own files visible when it moves their folder."""
        old, new = os.path.realpath(old), os.path.realpath(new)
        for paths in (self._own, self._new_folders):
            moved = [path for path in paths if f"{path}/".startswith(f"{old}/")]
            paths.update(new + path.removeprefix(old) for path in moved)

    def listing(self, folder: str) -> tuple[str, ...] | None:
        """Return the entries of a folder that the compile may see, or None to let Linux answer."""
        if not self._is_hidden or folder in self._new_folders or is_always_visible(folder):
            return None
        entries = []
        for path in sorted(self._own):
            if os.path.dirname(path) == folder and os.path.lexists(path):
                mark = FOLDER_MARK if os.path.isdir(path) else ""
                entries.append(os.path.basename(path) + mark)
        return tuple(entries)

    def end_phase(self, log: AccessLog) -> AccessLog:
        """Return a phase's log with the accesses to the host added, and start the next phase."""
        requested = frozenset(self._requested)
        self._requested = set()
        has_left_files = log.has_left_files or any(map(os.path.isfile, self._own))
        log = replace(log, has_left_files=has_left_files)
        if self._is_hidden:
            return replace(log, hidden=log.hidden | requested)
        return replace(log, has_read_the_host=not all(map(is_system_path, requested)))
