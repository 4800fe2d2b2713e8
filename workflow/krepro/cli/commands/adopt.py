"""`krepro adopt`: take over a provider's ops, with their objects and descriptors unchanged."""

import os
from argparse import Namespace
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_lines, print_verdict, warn, warn_of_quarantined
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "adopt",
        run,
        "take over objects with their descriptors, unchanged",
        example="../descriptors/FlyDSL/rmsnorm",
    )
    parser.add_argument("folder", metavar="DIR", help="an op's folder, or a root of several ops")
    parser.add_argument(
        "--op", metavar="NAME", help="the name of a single op (default: its folder's name)"
    )
    parser.add_argument(
        "--root",
        metavar="DIR",
        help="where paths in a shard start (default: above FlyDSL/ or rocKE/)",
    )
    shared_flags.add_attribution(parser, "the licence's text, to ship with the objects")
    shared_flags.add_replace(parser)


def run(arguments: Namespace) -> int:
    from krepro.intake.adoption import adopt
    from krepro.model.workspace import Workspace

    request = adopt.Request(
        directory=Path(os.path.abspath(arguments.folder)),
        root=Path(os.path.abspath(arguments.root)) if arguments.root else None,
        name=arguments.op,
        credit=shared_flags.read_attribution(arguments),
        replace=arguments.replace,
    )
    result = adopt.adopt(Workspace.find(), request)
    warn(result.warnings)
    warn_of_quarantined(result.quarantined)
    if not arguments.json:
        for adopted in result.ops:
            counts = ", ".join(f"{count} for {target}" for target, count in adopted.objects.items())
            print_lines([f"{adopted.op}: has {counts}, and ships as {adopted.folder}"])
    return print_verdict(
        arguments.json,
        result.findings,
        f"adopt: {plural(len(result.ops), 'op')} adopted",
        ops=[vars(adopted) for adopted in result.ops],
        warnings=result.warnings,
        displaced=result.quarantined,
    )
