"""Finds the defaults of a builder's spec class by parsing its source, without running it.

Object names must be known on machines that have no compiler. So a slot of a name can use a default
only if the source writes it as a constant. The compile later confirms the value.
"""

import ast
import contextlib
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from krepro.common import Json

# This limits how many imports, aliases and base classes are followed, since they may form a cycle.
_MAX_STEPS = 20


@dataclass(frozen=True)
class _ScopedNode:
    """A syntax node, with the file in which its names are looked up."""

    node: ast.AST
    path: str


class SpecDefaults:
    """A reader of spec defaults, which looks for modules in `folders`, the op's import path."""

    def __init__(self, read: Callable[[str], bytes | None], folders: Sequence[str]) -> None:
        self._read = read
        self._folders = folders

    def for_builder(self, source: str, builder: str) -> Json:
        """Return the constant defaults of a builder's spec class, or none if it cannot be found."""
        path = self._first_existing(f"{folder}/{source}" for folder in self._folders)
        function = self._resolve(_ScopedNode(ast.Name(builder), path), _MAX_STEPS)
        if function is None or not isinstance(function.node, ast.FunctionDef):
            return {}
        parameters = function.node.args
        for parameter in (*parameters.posonlyargs, *parameters.args):
            if parameter.arg != "arch" and parameter.annotation:
                spec_class = _ScopedNode(_unquote(parameter.annotation), function.path)
                return self._class_defaults(spec_class, _MAX_STEPS)
        return {}

    def _class_defaults(self, name: _ScopedNode, steps: int) -> Json:
        """Return the constant defaults of a class's fields, including inherited ones."""
        definition = self._resolve(name, steps)
        if definition is None or not isinstance(definition.node, ast.ClassDef):
            return {}
        defaults: Json = {}
        for base in reversed(definition.node.bases):
            defaults |= self._class_defaults(_ScopedNode(base, definition.path), steps // 2)
        for statement in definition.node.body:
            match statement:
                case ast.AnnAssign(target=ast.Name(field), value=ast.expr() as default):
                    # A default that is not a constant still hides the inherited default.
                    defaults.pop(field, None)
                    with contextlib.suppress(ValueError, TypeError):
                        defaults[field] = self._evaluate(default, definition.path)
        return defaults

    def _evaluate(self, default: ast.expr, path: str) -> Any:
        """Return the value of a field's default. Raise ValueError if it is not a constant."""
        if isinstance(default, ast.Call):  # such as `field(default=...)`
            keywords = {keyword.arg: keyword.value for keyword in default.keywords}
            default = keywords.get("default", default)
        value = self._resolve(_ScopedNode(default, path), _MAX_STEPS)
        if value is None or not isinstance(value.node, ast.Constant | ast.UnaryOp):
            raise ValueError
        return ast.literal_eval(value.node)

    def _resolve(self, scoped: _ScopedNode, steps: int) -> _ScopedNode | None:
        """Return what a name is bound to at the end of its file, or None if that is not found.

        A node that is not a name is returned as it is.
        """
        if steps == 0:
            return None
        if not isinstance(scoped.node, ast.Name):
            return scoped
        name = scoped.node.id
        for statement in reversed(self._parse(scoped.path)):
            match statement:
                case ast.FunctionDef() | ast.ClassDef() if statement.name == name:
                    return _ScopedNode(statement, scoped.path)
                case ast.Assign([ast.Name(target)], value) if target == name:
                    return self._resolve(_ScopedNode(value, scoped.path), steps - 1)
                case ast.AnnAssign(ast.Name(target), _, ast.expr() as value) if target == name:
                    return self._resolve(_ScopedNode(value, scoped.path), steps - 1)
                case ast.ImportFrom():
                    for alias in statement.names:
                        if (alias.asname or alias.name) == name:
                            path = self._find_module(statement, scoped.path)
                            return self._resolve(_ScopedNode(ast.Name(alias.name), path), steps - 1)
        return None

    def _find_module(self, statement: ast.ImportFrom, importer: str) -> str:
        """Return the path of the file that an import reads, or "" if there is none."""
        folders = [importer + "/.." * statement.level] if statement.level else self._folders
        module = (statement.module or "").replace(".", "/")
        candidates = []
        for folder in folders:
            candidates += [f"{folder}/{module}/__init__.py", f"{folder}/{module}.py"]
        return self._first_existing(candidates)

    def _first_existing(self, paths: Iterable[str]) -> str:
        """Return the first path, normalized, of a file that has content, or "" if there is none."""
        for path in map(posixpath.normpath, paths):
            if self._read(path):
                return path
        return ""

    def _parse(self, path: str) -> list[ast.stmt]:
        """Return a file's top-level statements, or none if the file is missing or invalid."""
        if not path:
            return []
        try:
            return ast.parse(self._read(path) or b"").body
        except (SyntaxError, ValueError, RecursionError):
            return []


def _unquote(annotation: ast.expr) -> ast.expr:
    """Turn a quoted annotation such as `"Spec"` into a name."""
    return ast.Name(str(annotation.value)) if isinstance(annotation, ast.Constant) else annotation
