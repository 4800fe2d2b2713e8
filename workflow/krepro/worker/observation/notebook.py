"""Turn what a compile does to paths into inputs."""

import enum
import os
import posixpath
import stat

from krepro.common.input_tree import Route, is_bytecode
from krepro.common.inputs import Input, Kind, bare_name, join, parents
from krepro.worker.observation.area import Area, Elsewhere
from krepro.worker.observation.calls import Use, is_made_by
from krepro.worker.observation.seen import Seen, edited

_ONLY_ASKING = (Use.LOOK, Use.READ)
_READING = (Use.READ, Use.RUN, Use.UPDATE)


class Detail(enum.Enum):
    """What more is known of a call than its use."""

    AS_TEXT = enum.auto()  # it opens the file in a way that hides its line endings
    AS_BYTES = enum.auto()
    SIZE = enum.auto()  # it learns the file's size
    TARGET = enum.auto()  # it learns where a link leads


class Notebook:
    """The notes of one stretch. Each is taken before the call goes ahead."""

    def __init__(self, area: Area, *, hides_odd_names: bool = True) -> None:
        self._area = area
        self._tree = area.tree
        self._hides_odd_names = hides_odd_names
        self._inputs: set[Input] = set()
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._written: set[str] = set()  # files whose content is the compile's own
        self._ensured: set[str] = set()  # folders that it makes if they are missing
        self._made: set[str] = set()  # the files and folders that were not there before
        self._sought: set[str] = set()  # paths that it asked for before it made them
        self._read_as_text: set[str] = set()
        self._measured: set[str] = set()  # files whose size it learned
        self._hidden: set[str] = set()
        self._answers: dict[tuple[str, Use, Detail | None], bool | Elsewhere] = {}
        self._fault: str | None = None
        self.blindness: str | None = None

    def note(self, path: str, use: Use, detail: Detail | None = None) -> bool | Elsewhere:
        """Return whether the compile may see an absolute path, or where else that lies."""
        if use not in _ONLY_ASKING:
            self._answers.clear()  # they hold until the compile next writes
            return self._note(path, use, detail)
        if (path, use, detail) not in self._answers:
            self._answers[path, use, detail] = self._note(path, use, detail)
        return self._answers[path, use, detail]

    def note_import(self, module: str) -> None:
        """`module` is a folder of the import path, and the name that it was asked for."""
        folder, name = os.path.split(module)
        route = self._area.locate(folder)
        if isinstance(route, Elsewhere):
            return
        self._note_route(route)
        self._inputs.add(Input(join(route.end, name), Kind.IMPORT))
        for file in self._tree.module_files(join(route.end, name)):
            self.note(f"{self._tree.root}/{file}", Use.LOOK)

    def note_listing(self, route: Route) -> tuple[str, ...] | None:
        """Return the names to give the compile, or None to leave that to the system."""
        names = self._tree.names(route.end)
        self._inputs.add(Input(route.end, Kind.LISTING, names))
        # It may be emptying a folder of its own, which would shift the positions in the listing.
        return None if route.end in self._made else names

    def close(self) -> Seen:
        for path in self._measured - self._read_as_text - self._written:
            self._note_exact(path)
        left_behind = {path for path in self._made if self._tree.stamp(path) is not None}
        gone = {path for path in self._made - left_behind if not self._tree.is_unseen(path)}
        # A clone lacks a folder that git does not hold, and the compile then makes it.
        ensured = {folder for path in self._ensured - gone for folder in (path, *parents(path))}
        inputs = {Input(path, Kind.ABSENT) for path in gone & self._sought}
        for each in self._inputs:
            is_ensured = each.kind in (Kind.FOLDER, Kind.ABSENT) and each.path in ensured
            if not is_ensured and each.path not in gone:
                inputs.add(self._settled(each))
        inputs = {each for each in inputs if gone.isdisjoint(parents(each.path))}

        moved = [path for path, stamp in self._stamps.items() if self._tree.stamp(path) != stamp]
        moved += [change.path for change in self._tree.changes(frozenset(inputs))]
        for path in sorted(set(moved) - self._written - gone):
            self._fault = self._fault or edited(path)
        return Seen(
            inputs=frozenset(inputs),
            written=frozenset(self._written),
            left_behind=frozenset(left_behind),
            has_left_files=any(self._tree.stamp(path) for path in self._written),
            hidden=frozenset(self._hidden),
            places=frozenset(self._area.places()),
            blindness=self.blindness,
            fault=self._fault,
        )

    def _settled(self, seen: Input) -> Input:
        """An input as the compile's own writes have left it, which is what the next one finds."""
        if seen.kind is Kind.ABSENT and seen.path in self._written:
            return self._tree.look(seen.path)
        if seen.kind is not Kind.LISTING or self._tree.look(seen.path).kind is not Kind.FOLDER:
            return seen
        own = self._written | self._made
        theirs = [name for name in seen.value if join(seen.path, bare_name(name)) not in own]
        now = self._tree.names(seen.path) if own else ()
        ours = [name for name in now if join(seen.path, bare_name(name)) in own]
        return seen._replace(value=tuple(sorted(theirs + ours)))

    def _note(self, path: str, use: Use, detail: Detail | None) -> bool | Elsewhere:
        route = self._area.locate(path)
        if isinstance(route, Elsewhere):
            return route
        name = route.end
        if self._tree.is_hidden(name):
            return self._note_hidden(name, use)
        if posixpath.basename(name).startswith("<"):
            return self._note_odd_name(name)
        self._note_route(route)
        if self._tree.is_in_output(name):
            return self._note_output(name, use)

        if use is Use.MAKE_FOLDER or is_made_by(use, path):
            self._note_making(path, name, use)
        elif use is not Use.APPEND:
            self._look(name)
            self._note_detail(path, route, use, detail)
        return self._fault is None or not _is_special(path)

    def _note_making(self, path: str, name: str, use: Use) -> None:
        if not os.path.lexists(path):
            self._made.add(name)
            if use is Use.UPDATE or Input(name, Kind.ABSENT) in self._inputs:
                self._sought.add(name)
        if use is Use.MAKE_FOLDER:
            self._ensured.add(name)
            return
        if use in (Use.CREATE, Use.UPDATE):
            self._look(name)  # had it been there, the compile would have learned of it
        self._written.add(name)

    def _note_detail(self, path: str, route: Route, use: Use, detail: Detail | None) -> None:
        name = route.end
        if name in self._written:
            return
        if detail is Detail.TARGET and route.exits:
            self._inputs.update(filter(None, map(self._tree.exit, route.exits)))
        # Python reads a module's source as bytes, but its line endings do not count.
        is_a_source = name.endswith(".py") and detail is not Detail.AS_BYTES
        if detail is Detail.AS_TEXT or is_a_source:
            self._read_as_text.add(name)
        elif detail is Detail.SIZE:
            self._measured.add(name)
        elif use in _READING:
            self._note_exact(name)

        if use in _READING and _is_special(path):
            self._fault = f"the compile opens {name}, which is a pipe or a device; make it a file"
        elif use is Use.RUN and os.path.isfile(path) and not os.access(path, os.X_OK):
            self._fault = f"the compile runs {name}, which is not executable; `chmod +x` it"

    def _note_exact(self, name: str) -> None:
        if exact := self._tree.exact(name):
            self._inputs.add(exact)

    def _note_odd_name(self, name: str) -> bool:
        """Tracebacks look for `<string>` and the like, and Pythons differ in which they try."""
        if self._hides_odd_names and self._tree.stamp(name) is not None:
            self._hidden.add(name)
        return not self._hides_odd_names

    def _look(self, path: str) -> None:
        absolute = os.path.normpath(f"{self._tree.root}/{path}")
        if path in self._written or self._area.is_on_the_way(absolute):
            return
        stamp = self._tree.stamp(path)
        found = self._tree.look(path)
        self._inputs.add(found)
        if found.kind is Kind.FILE:
            self._stamps.setdefault(path, stamp)

    def _note_route(self, route: Route) -> None:
        self._inputs.update(link for link in route.links if link.path not in self._written)
        for folder in route.turns:
            self._look(folder)

    def _note_hidden(self, path: str, use: Use) -> bool:
        """A compile may write bytecode, and read only what it wrote."""
        if is_bytecode(path) and use in (Use.MAKE_FOLDER, Use.CREATE, Use.REPLACE):
            self._written.add(path)
        return path in self._written

    def _note_output(self, path: str, use: Use) -> bool:
        if use in _ONLY_ASKING and self._tree.look(path).kind is Kind.ABSENT:
            self._look(path)
        else:
            self._fault = (
                f"the compile uses {path}, but a target's folder holds only what krepro writes; "
                "move that file out of it"
            )
        return use in _ONLY_ASKING


def _is_special(path: str) -> bool:
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or os.path.realpath(path) == os.devnull)
