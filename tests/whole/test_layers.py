"""Imports point one way, as docs/architecture.md says."""

import ast
import sys

from support import CHECKOUT

PACKAGE = CHECKOUT / "workflow/krepro"
LAYERS = [
    {"cli", "reports", "__main__"},
    {"operations"},
    {"toolchain", "storage"},
    {"model"},
    {"producers"},
    {"formats"},
    {"worker", "authoring", "numerics", "common", "errors", "bundled", "__init__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield part, path


def test_no_module_imports_from_a_layer_above_it():
    upward = [
        (path.name, name)
        for part, path in modules()
        for name in imports(path)
        if name.startswith("krepro.") and RANK[name.split(".")[1]] < RANK[part]
    ]
    assert upward == []


def test_the_worker_needs_only_the_toolchain():
    used = {
        name.partition(".")[0]
        for part, path in modules()
        if RANK[part] == len(LAYERS) - 1
        for name in imports(path)
    }
    assert used - sys.stdlib_module_names <= {"krepro", "flydsl", "numpy"}
