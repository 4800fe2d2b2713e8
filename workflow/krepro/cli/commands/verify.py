"""`krepro verify`: check a release, and what was installed from it, with no clone."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.errors import KreproError
from krepro.reports.wording import plural

if TYPE_CHECKING:
    from krepro.release.verify import Verified


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "verify", run, "check a release, with no clone or network", example="v1 --key key.pub"
    )
    parser.add_argument("folder", metavar="DIR", help="the folder that `krepro release` wrote")
    parser.add_argument(
        "--key",
        action="store_once",
        metavar="PUBLIC.pem",
        help="require that this key has signed the release",
    )
    shared_flags.add_name_list(
        parser, "--arch", "check only these architectures; the others' files may be absent"
    )
    parser.add_argument(
        "--installed",
        action="store_once",
        metavar="PREFIX",
        help="also compare the shards under this prefix, or plugin's folder, with the release",
    )
    parser.add_argument(
        "--shared",
        action="store_true",
        help="with --installed: other packers install there too, so only warn of extra files",
    )


def run(arguments: Namespace) -> int:
    from krepro.model.filters import architectures
    from krepro.model.finding import errors_in
    from krepro.release.installed import Installed, check_installed
    from krepro.release.verify import Verified, verify
    from krepro.reports import release as layout

    if arguments.shared and arguments.installed is None:
        raise KreproError("--shared is for an installed tree; add --installed PREFIX, or drop it")
    arches = architectures(shared_flags.read_filters(arguments).arches)
    key = None if arguments.key is None else Path(arguments.key)
    verified = verify(Path(arguments.folder), key, arches)
    findings = verified.findings
    installed = Installed()
    summary = ""
    if errors_in(findings):
        verified = Verified()  # What a faulty release says about itself is not passed on.
    else:
        if arguments.installed is not None:
            installed = check_installed(
                verified,
                Path(arguments.installed),
                needs_all=bool(arches),
                is_shared=arguments.shared,
            )
        summary = "\n".join(
            [_summary(arguments, verified, installed.arches), *layout.check_lines(verified)]
        )
    return print_verdict(
        arguments.json,
        findings + installed.findings,
        summary,
        commit=verified.release.commit if verified.release else None,
        origin_checked=key is not None and verified.release is not None,
        **layout.as_json(verified),
        left_out=verified.left_out,
        installed=installed.arches,
    )


def _summary(arguments: Namespace, verified: "Verified", installed: list[str]) -> str:
    from krepro.reports.release import describe

    parts = [f"verify: {describe(verified)}"]
    if arguments.key is None:
        parts.append("intact, but the origin was NOT CHECKED")
    else:
        parts.append(f"intact, and signed by {arguments.key}")
    if verified.left_out:
        parts.append(f"{plural(len(verified.left_out), 'architecture')} left out")
    if installed:
        parts.append(f"installed as released: {', '.join(installed)}")
        if absent := [arch for arch in verified.statements if arch not in installed]:
            parts.append(f"NOT INSTALLED: {', '.join(absent)}")
    return "; ".join(parts)
