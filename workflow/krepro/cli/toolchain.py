"""Commands that manage the compilers."""

from argparse import Namespace
from pathlib import Path

from krepro.cli.output import print_json, print_lines, tell
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural


def install(arguments: Namespace) -> int:
    from krepro.setup import install_toolchains as installing

    toolchains = []
    for each in installing.install(
        Workspace.find(), arguments.rev, tell, takes_untested=arguments.untested
    ):
        toolchains.append(
            {"lock": each.requirements, "folder": str(each.folder), "installed": each.is_new}
        )
        if not arguments.json:
            print(
                f"{each.requirements}: {'installed' if each.is_new else 'verified'} in {each.folder}"
            )
    if arguments.json:
        print_json({"ok": True, "toolchains": toolchains})
    return 0


def lock(arguments: Namespace) -> int:
    from krepro.setup import lock_toolchains

    files = [Path(file).resolve() for file in arguments.files]
    locked = list(lock_toolchains.lock(Workspace.find(), files))
    if arguments.json:
        print_json({"ok": True, "locks": [vars(each) for each in locked]})
    else:
        print_lines(
            f"{each.path}: {'written' if each.has_changed else 'unchanged'}, "
            f"with {plural(len(each.packages), 'package')}"
            for each in locked
        )
    return 0


def digest(arguments: Namespace) -> int:
    from krepro.toolchain.libraries import digest_of_path

    found = digest_of_path(Path(arguments.path))
    if arguments.json:
        print_json({"ok": True, "sha256": found})
    else:
        print(found)
    return 0
