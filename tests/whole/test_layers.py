"""Imports point one way, and each layer keeps to the job that docs/architecture.md gives it."""

import ast
import graphlib
import re
import sys

import pytest

from krepro.producers import PRODUCERS
from support import CHECKOUT

PACKAGE = CHECKOUT / "workflow/krepro"
EVERYONES = {"common", "errors", "bundled", "__init__"}
# On each side, a layer may import only those after it.
PIPELINE = ["__main__", "cli", "reports", "operations", "toolchain", "storage"]
PIPELINE += ["model", "producers", "formats"]
WORKER = ["numerics", "worker", "authoring"]
ALLOWED = {part: set(side[at:]) for side in (PIPELINE, WORKER) for at, part in enumerate(side)}


@pytest.fixture(scope="module")
def sources():
    """By module name, from the package's top. A package's own file is `<package>.__init__`."""
    return {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text()
        for path in PACKAGE.rglob("*.py")
    }


def part_of(module):
    return module.partition(".")[0]


def imported_names(module, text):
    """However an import is spelt, and wherever in the file it stands."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = ["krepro", *module.split(".")][: -node.level] if node.level else []
            base = ".".join(filter(None, [*start, node.module]))
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call):
            yield from re.findall(
                r"^[\w.]*(?:import_module|__import__)\('([\w.]+)'", ast.unparse(node)
            )


def graph_of(sources):
    graph = {}
    for module, text in sources.items():
        graph[module] = set()
        for name in imported_names(module, text):
            top, *path = name.split(".")
            while top == "krepro":
                found = {".".join(path), ".".join([*path, "__init__"])} & sources.keys()
                if found:
                    graph[module] |= found - {module}
                    break
                path.pop()
    return graph


def wrong_way(graph):
    return [
        (module, other)
        for module, others in graph.items()
        for other in others
        if part_of(other) not in ALLOWED.get(part_of(module), set()) | EVERYONES
    ]


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def by_folder(graph):
    """The files that lie directly in `operations/` count one by one."""

    def node(module):
        folder = module.rpartition(".")[0]
        return module if folder in ("", "operations", "cli", "worker") else folder

    folders = {}
    for module, others in graph.items():
        folders.setdefault(node(module), set()).update({*map(node, others)} - {node(module)})
    return folders


@pytest.fixture(scope="module")
def graph(sources):
    return graph_of(sources)


def test_imports_point_down_and_never_cross_between_the_pipeline_and_the_worker(graph):
    assert {part_of(module) for module in graph} == ALLOWED.keys() | EVERYONES
    assert wrong_way(graph) == []


def test_there_is_no_circle_of_modules_or_of_folders(graph):
    assert circle_in(graph) is None
    assert circle_in(by_folder(graph)) is None


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("model.op", "from krepro import cli"),
        ("model.op", "from .. import cli"),
        ("model.op", "def late():\n    import krepro.storage.files"),
        ("operations.status", "from krepro.worker import spec"),
        ("worker.server", "importlib.import_module('krepro.numerics.driver')"),
        ("worker.server", "from krepro.model.op import Op"),
        ("common.cache", "from krepro.formats import text"),
    ],
)
def test_a_wrong_import_would_be_seen(sources, module, line):
    planted = dict.fromkeys(sources, "") | {module: line}
    assert [importer for importer, _ in wrong_way(graph_of(planted))] == [module]


def test_a_circle_would_be_seen(graph):
    assert circle_in(graph | {"model.folder": {"model.workspace"}})
    between_folders = graph | {"operations.survey.stored": {"operations.regenerate.run"}}
    assert circle_in(between_folders) is None and circle_in(by_folder(between_folders))


@pytest.mark.parametrize(
    ("parts", "libraries"), [(EVERYONES, set()), (WORKER, {"flydsl", "rocke", "triton", "numpy"})]
)
def test_the_workers_side_needs_only_the_toolchain(sources, parts, libraries):
    used = {
        part_of(name)
        for module, text in sources.items()
        if part_of(module) in parts
        for name in imported_names(module, text)
    }
    assert used - sys.stdlib_module_names - {"krepro"} <= libraries


def test_only_the_command_line_prints(sources):
    printing = {
        module
        for module, text in sources.items()
        if part_of(module) in PIPELINE and re.search(r"\bprint\(|sys\.std(out|err)", text)
    }
    scripts = {"operations.shards.upstream_probe"}
    assert {part_of(module) for module in printing - scripts} == {"cli"}


def test_formats_touch_no_file_and_start_no_process(sources):
    for module, text in sources.items():
        if part_of(module) == "formats":
            used = set(map(part_of, imported_names(module, text)))
            assert not used & {"os", "pathlib", "subprocess", "shutil"} and "open(" not in text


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
