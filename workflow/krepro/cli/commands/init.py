"""`krepro init`: create a workspace."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command("init", run, "create a workspace", example="kernels --ci")
    parser.add_argument("folder", metavar="DIR", help="a new folder, or one inside a repository")
    parser.add_argument("--empty", action="store_true", help="leave out the starter ops")
    parser.add_argument(
        "--remote", metavar="URL", help="a shared folder or s3:// address for the objects"
    )
    parser.add_argument(
        "--ci",
        action="store_true",
        help="add a workflow for GitHub Actions; also works on an existing workspace",
    )


def run(arguments: Namespace) -> int:
    from krepro.setup.init import initialise, is_a_workspace

    root = Path(arguments.folder).resolve()
    existed = is_a_workspace(root)
    written = initialise(root, empty=arguments.empty, remote=arguments.remote, with_ci=arguments.ci)

    if not (existed and arguments.ci):
        steps = [f"cd {shlex.quote(arguments.folder)}", "krepro toolchain install", "snakemake"]
    elif written:
        paths = [os.path.relpath(path, root) for path in written]
        steps = [shlex.join(["git", "-C", arguments.folder, "add", "--", *paths])]
    else:
        steps = []
    summary = f"init: {plural(len(written), 'file')} written."
    if steps:
        summary = "\n  ".join([f"{summary} Next:", *steps])
    if not arguments.ci:
        summary += "\nFor a workflow that audits it on GitHub, run `krepro init . --ci` there."
    return print_verdict(arguments.json, [], summary, files=[str(path) for path in written])
