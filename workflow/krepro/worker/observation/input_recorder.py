"""Turn a compile's accesses to the workspace into inputs.

In this module a `path` is absolute, and a `name` is relative to the workspace's root.
"""

import enum
import os
import posixpath
import stat

from krepro.common.input_tree import Route, is_bytecode
from krepro.common.inputs import Input, Kind, bare_name, join, parents
from krepro.worker.observation.access_log import AccessLog, edited_message
from krepro.worker.observation.path_classifier import PathClassifier, Region
from krepro.worker.observation.syscalls import Access, writes_whole_file

_READ_ONLY = (Access.LOOKUP, Access.READ)
_READS_CONTENT = (Access.READ, Access.EXECUTE, Access.UPDATE)


class Detail(enum.Enum):
    """What a call learns about a path, beyond what its kind of access implies."""

    AS_TEXT = enum.auto()  # the content, in a way that hides the line endings
    AS_BYTES = enum.auto()  # the exact content
    SIZE = enum.auto()  # the file's size
    LINK_TARGET = enum.auto()  # where a link leads


class InputRecorder:
    """Records the inputs of one phase of a compile. Each access is recorded before it proceeds."""

    def __init__(self, paths: PathClassifier, *, hides_pseudo_files: bool = True) -> None:
        self._paths = paths
        self._tree = paths.tree
        self._hides_pseudo_files = hides_pseudo_files
        self._inputs: set[Input] = set()
        self._stamps: dict[str, tuple[int, ...] | None] = {}  # of input files, at first access
        self._written: set[str] = set()  # files whose whole content the compile wrote
        self._ensured: set[str] = set()  # folders that it creates if they are missing
        self._created: set[str] = set()  # files and folders that did not exist before
        self._probed: set[str] = set()  # names that it looked for before it created them
        self._read_as_text: set[str] = set()
        self._measured: set[str] = set()  # files whose size it learned
        self._hidden: set[str] = set()
        self._cached_verdicts: dict[tuple[str, Access, Detail | None], bool | Region] = {}
        self._error: str | None = None
        self.unobserved_reason: str | None = None

    def record(self, path: str, access: Access, detail: Detail | None = None) -> bool | Region:
        """Record an access, and return whether the compile may see the path.

        For a path outside the workspace, record nothing and return its region.
        """
        if access not in _READ_ONLY:
            self._cached_verdicts.clear()  # A write can change the verdict on any path.
            return self._record(path, access, detail)
        key = (path, access, detail)
        if key not in self._cached_verdicts:
            self._cached_verdicts[key] = self._record(path, access, detail)
        return self._cached_verdicts[key]

    def record_import(self, module_path: str) -> None:
        """Record that a folder was searched for a module. `module_path` is `/folder/module`."""
        folder, module = os.path.split(module_path)
        route = self._paths.classify(folder)
        if isinstance(route, Region):
            return
        self._record_route(route)
        name = join(route.end, module)
        self._inputs.add(Input(name, Kind.IMPORT))
        for file in self._tree.module_files(name):
            self.record(f"{self._tree.root}/{file}", Access.LOOKUP)

    def record_listing(self, route: Route) -> tuple[str, ...] | None:
        """Record a folder's listing, and return the entries to show, or None to let Linux answer."""
        entries = self._tree.names(route.end)
        self._inputs.add(Input(route.end, Kind.LISTING, entries))
        # The compile may be emptying a folder that it created. Our positions would then shift.
        return None if route.end in self._created else entries

    def finish(self) -> AccessLog:
        """End the phase, and return its log."""
        for name in self._measured - self._read_as_text - self._written:
            self._record_exact_content(name)
        left_behind = {name for name in self._created if self._tree.stamp(name) is not None}
        temporary = {name for name in self._created - left_behind if not self._tree.is_unseen(name)}
        inputs = self._lasting_inputs(temporary)

        changed = {name for name, stamp in self._stamps.items() if self._tree.stamp(name) != stamp}
        changed.update(change.path for change in self._tree.changes(inputs))
        edited = changed - self._written - temporary
        if edited and not self._error:
            self._error = edited_message(min(edited))
        return AccessLog(
            inputs=inputs,
            written=frozenset(self._written),
            left_behind=frozenset(left_behind),
            has_left_files=any(self._tree.stamp(name) for name in self._written),
            hidden=frozenset(self._hidden),
            local_paths=frozenset(self._paths.local_paths()),
            unobserved_reason=self.unobserved_reason,
            error=self._error,
        )

    def _lasting_inputs(self, temporary: set[str]) -> frozenset[Input]:
        """Return the inputs as the next compile will find them.

        `temporary` holds the names that this compile created and removed again.
        """
        # A fresh clone lacks a folder that git does not track, and the compile then creates it. So
        # the existence of such a folder is not an input.
        ensured: set[str] = set()
        for name in self._ensured - temporary:
            ensured.update([name, *parents(name)])

        inputs = {Input(name, Kind.ABSENT) for name in temporary & self._probed}
        for item in self._inputs:
            is_ensured = item.kind in (Kind.FOLDER, Kind.ABSENT) and item.path in ensured
            if not is_ensured and item.path not in temporary:
                inputs.add(self._with_own_writes(item))
        return frozenset(item for item in inputs if temporary.isdisjoint(parents(item.path)))

    def _with_own_writes(self, item: Input) -> Input:
        """Return an input, updated for the files that the compile itself has written."""
        name = item.path
        if item.kind is Kind.ABSENT and name in self._written:
            return self._tree.look(name)
        if item.kind is not Kind.LISTING or self._tree.look(name).kind is not Kind.FOLDER:
            return item
        own_names = self._written | self._created
        entries = [entry for entry in item.value if join(name, bare_name(entry)) not in own_names]
        if own_names:
            current = self._tree.names(name)
            entries += [entry for entry in current if join(name, bare_name(entry)) in own_names]
        return item._replace(value=tuple(sorted(entries)))

    def _record(self, path: str, access: Access, detail: Detail | None) -> bool | Region:
        route = self._paths.classify(path)
        if isinstance(route, Region):
            return route
        name = route.end
        if self._tree.is_hidden(name):
            return self._record_hidden(name, access)
        if posixpath.basename(name).startswith("<"):
            return self._record_pseudo_file(name)
        self._record_route(route)
        if self._tree.is_in_output(name):
            return self._record_output(name, access)

        if access is Access.MAKE_FOLDER or writes_whole_file(access, path):
            self._record_creation(path, name, access)
        elif access is not Access.APPEND:
            self._record_lookup(name)
            self._record_detail(path, route, access, detail)
        return self._error is None or not _is_special_file(path)

    def _record_creation(self, path: str, name: str, access: Access) -> None:
        """Record that the compile creates a folder, or writes the whole of a file."""
        if not os.path.lexists(path):
            self._created.add(name)
            if access is Access.UPDATE or Input(name, Kind.ABSENT) in self._inputs:
                self._probed.add(name)
        if access is Access.MAKE_FOLDER:
            self._ensured.add(name)
            return
        if access in (Access.CREATE, Access.UPDATE):
            self._record_lookup(name)  # Had the file existed, the compile would have noticed.
        self._written.add(name)

    def _record_detail(
        self, path: str, route: Route, access: Access, detail: Detail | None
    ) -> None:
        """Record how much of a file the access reveals, and reject a file that cannot be an input."""
        name = route.end
        if name in self._written:
            return
        if detail is Detail.LINK_TARGET:
            for link in route.exits:
                if target := self._tree.exit(link):
                    self._inputs.add(target)
        # Python reads a module's source as bytes, but ignores its line endings.
        is_python_source = name.endswith(".py") and detail is not Detail.AS_BYTES
        if detail is Detail.AS_TEXT or is_python_source:
            self._read_as_text.add(name)
        elif detail is Detail.SIZE:
            self._measured.add(name)
        elif access in _READS_CONTENT:
            self._record_exact_content(name)

        if access in _READS_CONTENT and _is_special_file(path):
            self._error = f"the compile opens {name}, which is a pipe or a device; make it a file"
        elif access is Access.EXECUTE and os.path.isfile(path) and not os.access(path, os.X_OK):
            self._error = f"the compile runs {name}, which is not executable; `chmod +x` it"

    def _record_exact_content(self, name: str) -> None:
        """Record that a file's line endings are an input too."""
        if exact := self._tree.exact(name):
            self._inputs.add(exact)

    def _record_pseudo_file(self, name: str) -> bool:
        """Return whether the compile may see a name such as `<string>`, which is never an input.

        Tracebacks look for such names, and versions of Python differ in which names they try.
        """
        if self._hides_pseudo_files and self._tree.stamp(name) is not None:
            self._hidden.add(name)
        return not self._hides_pseudo_files

    def _record_lookup(self, name: str) -> None:
        """Record what exists under a name: a file with its digest, a folder, or nothing."""
        path = os.path.normpath(f"{self._tree.root}/{name}")
        if name in self._written or self._paths.is_ancestor(path):
            return
        stamp = self._tree.stamp(name)
        item = self._tree.look(name)
        self._inputs.add(item)
        if item.kind is Kind.FILE:
            self._stamps.setdefault(name, stamp)

    def _record_route(self, route: Route) -> None:
        """Record the links that a path follows, and the folders that it leaves again by `..`."""
        self._inputs.update(link for link in route.links if link.path not in self._written)
        for folder in route.visited_folders:
            self._record_lookup(folder)

    def _record_hidden(self, name: str, access: Access) -> bool:
        """Return whether the compile may access a hidden path. Only bytecode that it wrote is allowed."""
        if is_bytecode(name) and access in (Access.MAKE_FOLDER, Access.CREATE, Access.REPLACE):
            self._written.add(name)
        return name in self._written

    def _record_output(self, name: str, access: Access) -> bool:
        """Record an access inside a target's folder, and return whether it may proceed.

        Only a search for a missing file is harmless there. Any other access fails the compile.
        """
        if access in _READ_ONLY and self._tree.look(name).kind is Kind.ABSENT:
            self._record_lookup(name)
        else:
            self._error = (
                f"the compile uses {name}, but a target's folder holds only what krepro writes; "
                "move that file out of it"
            )
        return access in _READ_ONLY


def _is_special_file(path: str) -> bool:
    """Return whether a path is a pipe, a socket, or a device other than /dev/null."""
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or os.path.realpath(path) == os.devnull)
