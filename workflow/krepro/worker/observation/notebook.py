"""Turn what a compile does to paths into inputs."""

import os
import posixpath
import re

from krepro.worker.inputs import Input, Kind, Route, bare_name, join
from krepro.worker.observation.area import Area, Elsewhere
from krepro.worker.observation.calls import Use
from krepro.worker.observation.seen import Seen, edited, is_within

_INTERPRETER = re.compile(rb"#!\s*(\S+)")


class Notebook:
    """The notes of one stretch. Each is taken before the call goes ahead."""

    def __init__(self, area: Area) -> None:
        self._area, self._tree = area, area.tree
        self._inputs: set[Input] = set()
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._written: set[str] = set()
        self._outside: set[str] = set()
        self._answers: dict[tuple[str, Use], bool] = {}  # since the compile last wrote
        self._fault: str | None = None
        self.blindness: str | None = None

    def note(self, path: str, use: Use) -> bool:
        """Returns whether the compile may see the path, which is absolute."""
        if use not in (Use.LOOK, Use.READ):
            self._answers.clear()
            return self._note(path, use)
        if (path, use) not in self._answers:
            self._answers[path, use] = self._note(path, use)
        return self._answers[path, use]

    def _note(self, path: str, use: Use) -> bool:
        route = self._area.locate(path)
        if route is Elsewhere.OUTSIDE:
            self._note_outside(os.path.realpath(path), use)
        if isinstance(route, Elsewhere):
            return True
        if self._tree.is_hidden(route.end):
            return False
        if posixpath.basename(route.end).startswith("<"):  # a traceback tries `<string>`
            return True
        self._note_route(route)
        if self._tree.is_in_output(route.end):
            return self._note_output(route.end, use)
        if _is_made_by(use, path):
            if use is Use.UPDATE:
                self._look(route.end)
            self._written.add(route.end)
        elif use is not Use.APPEND:
            self._look(route.end)
        return True

    def note_import(self, module: str) -> None:
        """`module` is a folder of the import path, and the name that it was asked for."""
        folder, name = os.path.split(module)
        route = self._area.locate(folder)
        if isinstance(route, Elsewhere) or is_within(route.end, self._written):
            return
        self._note_route(route)
        self._inputs.add(Input(join(route.end, name), Kind.IMPORT))
        for file in self._tree.module_files(join(route.end, name)):
            self.note(f"{self._tree.root}/{file}", Use.LOOK)

    def note_listing(self, folder: str) -> tuple[str, ...] | None:
        """The names to give the compile, or None to leave that to the system."""
        route = self._area.locate(folder)
        if isinstance(route, Elsewhere) or is_within(route.end, self._written):
            return None
        names = self._tree.names(route.end)
        given = (name for name in names if join(route.end, bare_name(name)) not in self._written)
        self._inputs.add(Input(route.end, Kind.LISTING, tuple(given)))
        return names

    def close(self) -> Seen:
        inputs = frozenset(self._inputs)
        moved = [path for path, stamp in self._stamps.items() if self._tree.stamp(path) != stamp]
        moved += [change.path for change in self._tree.changes(inputs)]
        for path in sorted(moved):
            if not is_within(path, self._written):
                self._fault = self._fault or edited(path)
        written, outside = frozenset(self._written), frozenset(self._outside)
        return Seen(inputs, written, outside, self.blindness, self._fault)

    def _look(self, path: str) -> None:
        if is_within(path, self._written):
            return
        if self._area.is_on_the_way(os.path.normpath(f"{self._tree.root}/{path}")):
            return
        stamp = self._tree.stamp(path)
        found = self._tree.look(path)
        self._inputs.add(found)
        if found.kind is Kind.FILE:
            self._stamps.setdefault(path, stamp)

    def _note_route(self, route: Route) -> None:
        self._inputs.update(link for link in route.links if not is_within(link.path, self._written))
        for folder in route.turns:
            self._look(folder)

    def _note_output(self, path: str, use: Use) -> bool:
        is_read = use in (Use.LOOK, Use.READ)
        if is_read and self._tree.look(path).kind is Kind.ABSENT:
            self._look(path)
        else:
            self._fault = (
                f"the compile uses {path}, but a target's folder holds only what krepro writes; "
                "move that file out of it"
            )
        return is_read

    def _note_outside(self, path: str, use: Use) -> None:
        is_read = use in (Use.READ, Use.RUN, Use.UPDATE) and os.path.isfile(path)
        if _is_made_by(use, path):
            self._written.add(path)
        elif is_read and not is_within(path, self._written):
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
