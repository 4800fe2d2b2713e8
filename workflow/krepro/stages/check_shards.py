"""The last stage, which checks that hipDNN would load every kernel, and that each is as recorded."""

from collections.abc import Sequence
from pathlib import Path

from krepro.formats.descriptor_loaders import PORTABLE, Provider
from krepro.model import shard_layout
from krepro.model.filters import Filters, architectures
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.checks import upstream_reader
from krepro.shards.checks.comparison import CheckResult, check_against_locks, check_without_locks
from krepro.shards.checks.installed_tree import limit_to_installed
from krepro.workspace.folder_state import check_folders
from krepro.workspace.selection import Selection, select, unselected_folders


def check_shards(
    out: Path | None, filters: Filters, symbols: Path | None, provider: Provider | None = None
) -> CheckResult:
    """Check the workspace's shards, or the shards under `out`, which needs no workspace.

    `provider` replaces the workspace's setting for this check.
    """
    reader_source = upstream_reader.read_settings()
    arches = architectures([*filters.targets, *filters.arches])
    if out and Workspace.find_root(Path.cwd()) is None:
        prefix = out
        provider = provider or PORTABLE
        result = check_without_locks(prefix, arches, symbols, provider)
    else:
        workspace = Workspace.find()
        provider = provider or workspace.params.provider
        prefix = out or workspace.root / shard_layout.INSTALL
        selection = select(workspace, filters)
        about_skipped_shards: list[Finding] = []
        if not arches:
            selection, about_skipped_shards = limit_to_installed(workspace, selection, prefix)
        result = check_locks_and_shards(workspace, selection, prefix, symbols, provider=provider)
        result.findings += about_skipped_shards
        result.left_out = unselected_folders(workspace, selection)

    result.provider = provider
    result.notes = list(reader_source.notes)
    if not result.has_workspace and (filters.ops or filters.producers or filters.without):
        result.notes.append("with no workspace, ops cannot be told apart, so all were checked")
    result.upstream_reader = upstream_reader.locate(reader_source)
    if result.upstream_reader:
        result.findings += _check_with_upstream(result.upstream_reader, prefix, result.shards)
    return result


def check_locks_and_shards(
    workspace: Workspace,
    selection: Selection,
    prefix: Path,
    symbols: Path | None = None,
    *,
    must_be_packed: bool = False,
    provider: Provider | None = None,
) -> CheckResult:
    """Check that the selected locks are valid and current, and then compare the shards with them."""
    findings = check_folders(workspace, selection.folders, with_data=False)
    if errors_in(findings):
        return CheckResult(findings, dormant=selection.dormant)
    result = check_against_locks(
        workspace, selection, prefix, {}, symbols, must_be_packed=must_be_packed, provider=provider
    )
    result.findings = findings + result.findings
    return result


def _check_with_upstream(reader: Path, prefix: Path, arches: Sequence[str]) -> list[Finding]:
    """Return a finding for each archive that upstream's `rocm_kpack` reads differently."""
    archives = []
    for arch in arches:
        files = receipts.shard_files(shard_layout.loader_root(prefix) / arch)
        archives += [file for path, file in files.items() if path.endswith(".kpack")]
    return [
        Finding(Code.ARCHIVE_UNREADABLE, str(archive), message, command("krepro", "pack"))
        for archive, message in upstream_reader.find_disagreements(reader, archives)
    ]
