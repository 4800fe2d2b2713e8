"""`krepro cmake`: say where the CMake module is, and answer that module's questions."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_json

if TYPE_CHECKING:
    from krepro.model.finding import Finding


def register(menu: Menu) -> None:
    commands = menu.add_submenu("cmake", "use krepro from a CMake project", example="dir")
    commands.add_command(
        "dir", module_folder, "print the folder that holds Krepro.cmake", example="", json=False
    )
    commands.add_internal_command("switches", switches, "print the options of the CMake module")

    parser = commands.add_internal_command(
        "plan", plan, "print what the CMake module needs to know at configure time"
    )
    # GPU_TARGETS may be empty, which the strict `append` action would refuse.
    parser.add_argument("--arch", action="extend", nargs=1, default=[], help="GPU_TARGETS")
    shared_flags.add_name_list(parser, "--disable", "the producers that are switched off")


def module_folder(_: Namespace) -> int:
    from krepro import bundled

    print((bundled.ROOT / "cmake").as_posix())
    return 0


def switches(_: Namespace) -> int:
    from krepro.producers import PRODUCERS

    options = [
        {
            "producer": producer.name,
            "variable": producer.cmake_switch,
            "help": f"Ship the {producer.title} ops",
        }
        for producer in PRODUCERS.values()
    ]
    print_json({"switches": options})
    return 0


def plan(arguments: Namespace) -> int:
    from krepro.install.cmake_plan import configure
    from krepro.model.workspace import Workspace

    workspace = Workspace.find()
    result = configure(workspace, arguments.arch, arguments.disable)
    exports = [{"variable": name, "arches": arches} for name, arches in result.exports.items()]
    print_json(
        {
            **vars(result),
            "missing": _cmake_message(result.missing, workspace.root),
            "stale": _cmake_message(result.stale, workspace.root),
            "exports": exports,
        }
    )
    return 0


def _cmake_message(findings: list["Finding"], root: Path) -> str:
    """Return findings and their repairs as text for CMake's `message`.

    The lines are indented, since CMake would otherwise wrap them, and so break a command.
    """
    from krepro.reports.findings import merged_repairs

    if not findings:
        return ""
    lines = [f"  {finding.path}: {finding.message}" for finding in findings]
    lines.append(f"Run this in {root}:")
    lines += [f"  {repair}" for repair in merged_repairs(findings)]
    return "\n".join(lines)
