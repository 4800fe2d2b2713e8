"""`krepro trace`: say which source, toolchain and commit made an artifact."""

from argparse import Namespace
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import json_fields, print_json, print_lines
from krepro.errors import KreproError

if TYPE_CHECKING:
    from krepro.provenance.trace import Trace


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "trace", run, "say where an artifact came from", example="from-a-customer.bin --history"
    )
    shared_flags.add_artifact(parser)
    parser.add_argument(
        "--history",
        action="store_true",
        help="list every version of an object, or the commits that made an op worse",
    )
    parser.add_argument(
        "--pc",
        action="extend",
        default=[],
        nargs="+",
        metavar="ADDRESS",
        help="show the instruction and the source line at 0x1a40 or at KERNEL+0x40",
    )
    shared_flags.add_unconfined(parser)


def run(arguments: Namespace) -> int:
    if arguments.pc and arguments.history:
        raise KreproError("--pc is for one version of an object; drop --history")
    if arguments.unconfined and not arguments.pc:
        raise KreproError("--unconfined is for --pc; add that flag, or drop it")
    return _trace_addresses(arguments) if arguments.pc else _trace_artifact(arguments)


def _trace_addresses(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.provenance.recompile import CompileConditions
    from krepro.provenance.trace_addresses import trace_addresses
    from krepro.reports import addresses

    texts = ",".join(arguments.pc).replace(",,", ",").strip(",").split(",")
    conditions = CompileConditions(is_trusted=arguments.unconfined)
    result = trace_addresses(
        Workspace.find(), shared_flags.read_artifact(arguments), texts, conditions
    )
    is_complete = not any(answer.problem for answer in result.answers)
    if arguments.json:
        print_json({"ok": is_complete, **addresses.as_json(result)})
    else:
        print_lines(addresses.as_lines(result))
    return 0 if is_complete else 1


def _trace_artifact(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.provenance.op_history import OpHistory
    from krepro.provenance.trace import trace
    from krepro.reports import op_history

    query = shared_flags.read_artifact(arguments)
    result = trace(Workspace.find(), query, with_history=arguments.history)
    if isinstance(result, OpHistory):
        if arguments.json:
            print_json({"ok": True, "kind": "op", **op_history.as_json(result)})
        else:
            print_lines(op_history.as_lines(result))
        return 0
    if arguments.json:
        _print_as_json(result)
    else:
        _print_as_text(result)
    return 0 if result.is_known else 1


def _print_as_json(result: "Trace") -> None:
    from krepro.reports import members, provenance, timeline

    objects = [provenance.as_json(origin) for origin in result.objects]
    for fields, versions in zip(objects, result.timelines, strict=False):
        fields["history"] = [timeline.as_json(version) for version in versions]
    answer = {"ok": result.is_known, "kind": result.kind, "objects": objects, "notes": result.notes}
    if result.kind == "container":
        answer["members"] = list(map(members.as_json, result.members))
        answer["left_out"] = json_fields(result.left_out)
    print_json(answer)


def _print_as_text(result: "Trace") -> None:
    from krepro.reports import members, provenance, timeline

    lines: list[str] = []
    if result.timelines:
        for origin, versions in zip(result.objects, result.timelines, strict=True):
            lines += timeline.as_lines(origin.hit, versions)
    elif result.members:
        lines += members.as_lines(result)
    elif result.kind == "object":
        for origin in result.objects:
            lines += provenance.detail_lines(origin)
    elif result.objects:
        lines += provenance.summary_lines(result.objects)
    print_lines([*lines, *result.notes])
