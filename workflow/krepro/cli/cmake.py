"""What `cmake/Krepro.cmake` asks, and where that module is."""

from argparse import Namespace
from pathlib import Path

from krepro import bundled
from krepro.cli.output import print_json
from krepro.model.finding import Finding
from krepro.producers import PRODUCERS
from krepro.reports.findings import merged_repairs


def module_folder(_: Namespace) -> int:
    print((bundled.ROOT / "cmake").as_posix())
    return 0


def switches(_: Namespace) -> int:
    listed = [
        {"producer": each.name, "variable": each.cmake_switch, "help": f"Ship the {each.title} ops"}
        for each in PRODUCERS.values()
    ]
    print_json({"switches": listed})
    return 0


def plan(arguments: Namespace) -> int:
    from krepro.install.cmake_plan import configure
    from krepro.model.workspace import Workspace

    workspace = Workspace.find()
    found = configure(workspace, arguments.arch, arguments.disable)
    messages = {
        "missing": _message(found.missing, workspace.root),
        "stale": _message(found.stale, workspace.root),
    }
    exports = [{"variable": name, "arches": arches} for name, arches in found.exports.items()]
    print_json(vars(found) | messages | {"exports": exports})
    return 0


def _message(findings: list[Finding], root: Path) -> str:
    """Indented, since CMake would wrap any other line, and a command with it."""
    if not findings:
        return ""
    lines = [f"  {each.path}: {each.message}" for each in findings]
    lines.append(f"Run this in {root}:")
    lines += [f"  {repair}" for repair in merged_repairs(findings)]
    return "\n".join(lines)
