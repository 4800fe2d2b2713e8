"""The defaults of a builder's spec class, read from its source without running that.

Names are needed where no compiler is, so a name's slot can take only a default that is written out
as a constant. The compile then confirms it.
"""

import ast
import contextlib
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from krepro.common import Json

_MOST_STEPS = 20  # through imports, base classes and other names


@dataclass(frozen=True)
class _Found:
    node: ast.AST
    path: str  # of the file whose names it uses


class SpecDefaults:
    """`folders` is the op's import path."""

    def __init__(self, read: Callable[[str], bytes | None], folders: Sequence[str]) -> None:
        self._read = read
        self._folders = folders

    def of(self, source: str, builder: str) -> Json:
        paths = (posixpath.normpath(f"{folder}/{source}") for folder in self._folders)
        path = next(filter(self._read, paths), "")
        match self._resolve(_Found(ast.Name(builder), path), _MOST_STEPS):
            case _Found(ast.FunctionDef(args=parameters), path):
                for each in (*parameters.posonlyargs, *parameters.args):
                    if each.arg != "arch" and each.annotation:
                        return self._of_a_class(
                            _Found(_unquoted(each.annotation), path), _MOST_STEPS
                        )
        return {}

    def _of_a_class(self, name: _Found, steps: int) -> Json:
        found = self._resolve(name, steps)
        if not (found and isinstance(found.node, ast.ClassDef)):
            return {}
        defaults: Json = {}
        for base in reversed(found.node.bases):
            defaults |= self._of_a_class(_Found(base, found.path), steps // 2)
        for statement in found.node.body:
            match statement:
                case ast.AnnAssign(target=ast.Name(field), value=ast.expr() as default):
                    defaults.pop(field, None)
                    with contextlib.suppress(ValueError, TypeError):
                        defaults[field] = self._constant(_Found(default, found.path))
        return defaults

    def _constant(self, default: _Found) -> Any:
        if isinstance(default.node, ast.Call):  # field(default=...)
            given = [each.value for each in default.node.keywords if each.arg == "default"]
            default = _Found(given[0], default.path) if given else default
        found = self._resolve(default, _MOST_STEPS)
        if not (found and isinstance(found.node, ast.Constant | ast.UnaryOp)):
            raise ValueError
        return ast.literal_eval(found.node)

    def _resolve(self, found: _Found, steps: int) -> _Found | None:
        """What a name stands for at the end of its file."""
        if not (steps and isinstance(found.node, ast.Name)):
            return found if steps else None
        name = found.node.id
        for statement in reversed(self._statements(found.path)):
            match statement:
                case ast.FunctionDef() | ast.ClassDef() if statement.name == name:
                    return _Found(statement, found.path)
                case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(
                    ast.Name(target), _, ast.expr() as value
                ) if target == name:
                    return self._resolve(_Found(value, found.path), steps - 1)
                case ast.ImportFrom():
                    for alias in statement.names:
                        if (alias.asname or alias.name) == name:
                            path = self._file_of(statement, found.path)
                            return self._resolve(_Found(ast.Name(alias.name), path), steps - 1)
        return None

    def _file_of(self, statement: ast.ImportFrom, importer: str) -> str:
        folders = [importer + "/.." * statement.level] if statement.level else self._folders
        module = (statement.module or "").replace(".", "/")
        paths = (f"{folder}/{module}{end}" for folder in folders for end in ("/__init__.py", ".py"))
        return next(filter(self._read, map(posixpath.normpath, paths)), "")

    def _statements(self, path: str) -> list[ast.stmt]:
        try:
            return ast.parse(self._read(path) or b"").body if path else []
        except (SyntaxError, ValueError, RecursionError):
            return []


def _unquoted(annotation: ast.expr) -> ast.expr:
    return ast.Name(str(annotation.value)) if isinstance(annotation, ast.Constant) else annotation
