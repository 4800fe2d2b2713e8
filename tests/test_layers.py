"""Imports point one way, as docs/architecture.md says."""

import ast
import subprocess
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


def test_consumers_import_no_compiler_and_neither_engine(pristine):
    script = (
        "import sys; from krepro.cli.main import main\n"
        "codes = [main([c]) for c in ('audit', 'pack', 'check-shards')]\n"
        "print(codes, {'dvc', 'snakemake', 'flydsl', 'pandas', 'numpy'} & sys.modules.keys())"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=pristine.root, text=True)
    assert said.endswith("[0, 0, 0] set()\n")
