"""Rules of the architecture that import-linter cannot express. pyproject.toml has the layers."""

import ast
import re
import sys

import pytest

from krepro.producers import PRODUCERS
from support import CHECKOUT

PACKAGE = CHECKOUT / "workflow/krepro"
SHARED = {"common", "errors", "bundled", "__init__"}
WORKER = {"engines", "worker", "authoring"}


@pytest.fixture(scope="module")
def sources():
    """By module name, from the package's top. A package's own file is `<package>.__init__`."""
    return {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text()
        for path in PACKAGE.rglob("*.py")
    }


def part_of(module):
    return module.partition(".")[0]


def imported_names(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize(
    ("parts", "libraries"), [(SHARED, set()), (WORKER, {"flydsl", "rocke", "triton", "numpy"})]
)
def test_the_workers_side_needs_only_the_toolchain(sources, parts, libraries):
    used = {
        part_of(name)
        for module, text in sources.items()
        if part_of(module) in parts
        for name in imported_names(text)
    }
    assert used - sys.stdlib_module_names - {"krepro"} <= libraries


def test_only_the_command_line_prints(sources):
    printing = {
        module
        for module, text in sources.items()
        if part_of(module) not in SHARED | WORKER
        and re.search(r"\bprint\(|sys\.std(out|err)", text)
    }
    scripts = {"shards.checks.upstream_probe", "toolchain.llvm_process"}  # run as child processes
    assert {part_of(module) for module in printing - scripts} == {"cli"}


def test_only_a_producers_own_files_test_for_its_name(sources):
    def compares_with_one(text):
        tests = (
            node
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Compare | ast.MatchValue)
        )
        constants = (
            each for test in tests for each in ast.walk(test) if isinstance(each, ast.Constant)
        )
        return any(constant.value in PRODUCERS for constant in constants)

    assert compares_with_one("op.producer in ('hip', 'assembly')")
    others = (name for name in sources if not name.startswith(("producers.", "worker.adapters.")))
    assert [name for name in others if compares_with_one(sources[name])] == []
