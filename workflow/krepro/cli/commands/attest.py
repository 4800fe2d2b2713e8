"""`krepro attest`: write an in-toto statement with SLSA provenance for each shard."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.shared_flags import optional_path
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "attest", run, "write SLSA provenance for each shard", example="--key key.pem"
    )
    shared_flags.add_out(parser, "where the shards are", "build/install")
    parser.add_argument(
        "--key",
        action="store_once",
        metavar="PRIVATE.pem",
        help="sign the statements with this key",
    )
    shared_flags.add_attestations(
        parser, "where to write the statements (default: build/attestations)"
    )
    shared_flags.add_filters(parser)
    parser.set_defaults(after_failure=_quarantine_earlier_statements)


def _quarantine_earlier_statements(arguments: Namespace) -> None:
    from krepro.cli.stale_results import quarantine_statements

    quarantine_statements(arguments)


def run(arguments: Namespace) -> int:
    from krepro.audit.attestations.attest import attest
    from krepro.model.shard_layout import ATTESTATIONS, INSTALL
    from krepro.shards.outputs import display_path

    workspace, selection = shared_flags.read_selection(arguments)
    prefix = optional_path(arguments.out) or workspace.root / INSTALL
    folder = optional_path(arguments.attestations) or workspace.root / ATTESTATIONS
    result = attest(workspace, selection, prefix, folder, optional_path(arguments.key))
    kind = "signed statement" if arguments.key else "unsigned statement"
    summary = f"attest: {plural(len(result.files), kind)} in {display_path(workspace, folder)}"
    files = [display_path(workspace, path) for path in result.files]
    return print_verdict(arguments.json, result.findings, summary, files=files)
