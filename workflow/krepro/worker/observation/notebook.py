"""Turn what a compile does to paths into inputs."""

import os
import posixpath
import re

from krepro.common.inputs import Input, Kind, bare_name, join, parents
from krepro.common.tree import Route, is_bytecode
from krepro.worker.observation.area import Area, Elsewhere
from krepro.worker.observation.calls import Use
from krepro.worker.observation.seen import Seen, edited

_INTERPRETER = re.compile(rb"#!\s*(\S+)")
_ONLY_ASKING = (Use.LOOK, Use.READ)


class Notebook:
    """The notes of one stretch. Each is taken before the call goes ahead."""

    def __init__(self, area: Area) -> None:
        self._area = area
        self._tree = area.tree
        self._inputs: set[Input] = set()
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._written: set[str] = set()  # files whose content is the compile's own
        self._ensured: set[str] = set()  # folders that it makes if they are missing
        self._made: set[str] = set()  # those of them that were
        self._outside: set[str] = set()
        self._answers: dict[tuple[str, Use], bool] = {}  # since the compile last wrote
        self._fault: str | None = None
        self.blindness: str | None = None

    def note(self, path: str, use: Use) -> bool:
        """Returns whether the compile may see the path, which is absolute."""
        if use not in _ONLY_ASKING:
            self._answers.clear()
            return self._note(path, use)
        if (path, use) not in self._answers:
            self._answers[path, use] = self._note(path, use)
        return self._answers[path, use]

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

    def note_listing(self, folder: str) -> tuple[str, ...] | None:
        """The names to give the compile, or None to leave that to the system."""
        route = self._area.locate(folder)
        if isinstance(route, Elsewhere):
            return None
        names = self._tree.names(route.end)
        self._inputs.add(Input(route.end, Kind.LISTING, names))
        # It may be emptying a folder of its own, which would shift the positions in the listing.
        return None if route.end in self._made else names

    def close(self) -> Seen:
        temporary = {path for path in self._made if self._tree.look(path).kind is not Kind.FOLDER}
        ensured = {folder for path in self._ensured for folder in (path, *parents(path))}
        inputs = set()
        created = set()
        for each in self._inputs:
            is_ensured = each.kind in (Kind.FOLDER, Kind.ABSENT) and each.path in ensured
            if is_ensured or not temporary.isdisjoint([each.path, *parents(each.path)]):
                continue
            settled = self._settled(each)
            if settled.kind is Kind.ABSENT and self._is_temporary(each.path):
                continue
            inputs.add(settled)
            if each.kind is Kind.ABSENT and settled != each:
                created.add(each.path)
        moved = [path for path, stamp in self._stamps.items() if self._tree.stamp(path) != stamp]
        moved += [change.path for change in self._tree.changes(frozenset(inputs))]
        for path in sorted(set(moved) - self._written):
            self._fault = self._fault or edited(path)
        left = (path for path in self._written if not self._tree.is_unseen(path))
        return Seen(
            inputs=frozenset(inputs),
            written=frozenset(self._written),
            created=frozenset(created),
            outside=frozenset(self._outside),
            has_left_files=any(os.path.lexists(os.path.join(self._tree.root, x)) for x in left),
            blindness=self.blindness,
            fault=self._fault,
        )

    def _is_temporary(self, path: str) -> bool:
        """Of a file that is gone. SQLite's logs are asked for whether or not they are then made."""
        return path in self._written and not self._tree.is_unseen(path)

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

    def _note(self, path: str, use: Use) -> bool:
        route = self._area.locate(path)
        if route is Elsewhere.OUTSIDE:
            self._note_outside(os.path.realpath(path), use)
        if isinstance(route, Elsewhere):
            return True
        if self._tree.is_hidden(route.end):
            return self._note_hidden(route.end, use)
        if posixpath.basename(route.end).startswith("<"):  # a traceback tries `<string>`
            return True
        self._note_route(route)
        if self._tree.is_in_output(route.end):
            return self._note_output(route.end, use)
        if use is Use.MAKE_FOLDER:
            self._ensured.add(route.end)
            if not os.path.lexists(path):
                self._made.add(route.end)
        elif _is_made_by(use, path):
            if use in (Use.CREATE, Use.UPDATE):
                self._look(route.end)  # had it been there, the compile would have learned of it
            self._written.add(route.end)
        elif use is not Use.APPEND:
            self._look(route.end)
        return True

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

    def _note_outside(self, path: str, use: Use) -> None:
        is_read = use in (Use.READ, Use.RUN, Use.UPDATE) and os.path.isfile(path)
        if _is_made_by(use, path):
            self._written.add(path)
        elif is_read and path not in self._written:
            self._outside.add(path)


def interpreter_of(program: str) -> str | None:
    """Linux opens the program of a script's `#!` line with no call that could be seen."""
    if not os.path.isfile(program):
        return None
    with open(program, "rb") as file:
        named = _INTERPRETER.match(file.read(256))
    return os.fsdecode(named[1]) if named else None


def _is_made_by(use: Use, path: str) -> bool:
    if use is Use.REPLACE:
        return not os.path.isdir(path) and (os.access(path, os.W_OK) or not os.path.lexists(path))
    return use in (Use.CREATE, Use.APPEND, Use.UPDATE) and not os.path.lexists(path)
