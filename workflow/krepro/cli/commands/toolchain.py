"""`krepro toolchain`: install the compilers, lock their requirements, and digest a library."""

from argparse import Namespace
from pathlib import Path

from krepro.cli.menu import Menu
from krepro.cli.output import print_json, print_lines, print_status
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    commands = menu.add_submenu("toolchain", "manage the compilers", example="install")

    parser = commands.add_command(
        "install", install, "install or repair the workspace's toolchains", example="--rev v1.0"
    )
    parser.add_argument(
        "--rev", action="store_once", help="install this commit's toolchains, for `krepro rebuild`"
    )
    parser.add_argument(
        "--untested",
        action="store_true",
        help="accept a release of a compiler that krepro is not tested with",
    )

    parser = commands.add_command(
        "lock",
        lock,
        "write the hashed requirements from their .in file",
        example="workflow/envs/toolchain.in",
    )
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help=".in files (default: all that the workspace names)"
    )
    parser.add_argument(
        "--hip",
        action="store_true",
        help="lock and install the HIP SDK instead: headers and device libraries, from Debian",
    )

    parser = commands.add_command(
        "digest",
        digest,
        "print a library's digest, for the key `toolchain`",
        example="/opt/rocm/include",
    )
    parser.add_argument("path", metavar="PATH", help="the library's folder or file")


def install(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.setup import install_toolchains

    toolchains = []
    for result in install_toolchains.install(
        Workspace.find(), arguments.rev, print_status, allows_untested=arguments.untested
    ):
        toolchains.append(
            {"lock": result.requirements, "folder": str(result.folder), "installed": result.is_new}
        )
        if not arguments.json:
            action = "installed" if result.is_new else "verified"
            print(f"{result.requirements}: {action} in {result.folder}")
    if arguments.json:
        print_json({"ok": True, "toolchains": toolchains})
    return 0


def lock(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.setup import lock_hip_sdk, lock_toolchains

    # A `.in` file may be a link, and its requirements file still belongs beside that link.
    files = [Path(file).parent.resolve() / Path(file).name for file in arguments.files]
    workspace = Workspace.find()
    results = list(lock_toolchains.lock(workspace, files)) if files or not arguments.hip else []
    if arguments.hip:
        results.append(lock_hip_sdk.lock(workspace))
    if arguments.json:
        print_json({"ok": True, "locks": [vars(result) for result in results]})
        return 0
    for result in results:
        action = "written" if result.has_changed else "unchanged"
        print_lines([f"{result.path}: {action}, with {plural(len(result.packages), 'package')}"])
    return 0


def digest(arguments: Namespace) -> int:
    from krepro.toolchain.libraries import digest_of_path

    sha256 = digest_of_path(Path(arguments.path))
    if arguments.json:
        print_json({"ok": True, "sha256": sha256})
    else:
        print(sha256)
    return 0
