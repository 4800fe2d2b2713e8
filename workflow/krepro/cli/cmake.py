"""What `cmake/Krepro.cmake` asks, and where that module is."""

from argparse import Namespace
from dataclasses import asdict

from krepro import bundled
from krepro.cli.output import merged_repairs, print_json
from krepro.model.finding import Finding
from krepro.model.workspace import Workspace
from krepro.operations.configure import configure


def module_folder(_: Namespace) -> int:
    print((bundled.ROOT / "cmake").as_posix())
    return 0


def plan(arguments: Namespace) -> int:
    workspace = Workspace.find()
    found = configure(workspace, arguments.arch, arguments.disable)

    def message(findings: list[Finding]) -> str:
        """Indented, since CMake would wrap any other line, and a command with it."""
        lines = [f"  {each.path}: {each.message}" for each in findings]
        commands = [f"  {repair}" for repair in merged_repairs(findings)]
        return "\n".join([*lines, f"Run this in {workspace.root}:", *commands]) if findings else ""

    print_json(asdict(found) | {"missing": message(found.missing), "stale": message(found.stale)})
    return 0
