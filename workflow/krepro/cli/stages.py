"""The final stages, one by one."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import flags
from krepro.cli.output import conclude, facts_of, warn, warn_of_quarantined
from krepro.errors import KreproError
from krepro.model import shard_layout
from krepro.model.filters import EVERYTHING
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural
from krepro.shards.outputs import shown
from krepro.storage.files import write_atomically
from krepro.workspace.selection import Selection


def gate(arguments: Namespace) -> int:
    from krepro.stages import gate as stage

    workspace, selection = flags.selected(arguments)
    findings = stage.gate(workspace, selection)
    summary = (
        f"gate: {plural(len(selection.folders), 'folder')} verified against digests and sources"
    )
    return conclude(
        arguments.json, findings, _dormant(selection) + summary, dormant=selection.dormant
    )


def descriptors(arguments: Namespace) -> int:
    from krepro.stages import descriptors as stage

    workspace, selection = flags.selected(arguments)
    out = flags.out(arguments) or workspace.root / shard_layout.DESCRIPTORS
    result = stage.descriptors(workspace, selection, out, only_check=arguments.check)
    warn_of_quarantined(result.quarantined)
    state = "written" if result.has_changed else "is up to date"
    summary = f"{_dormant(selection)}descriptors: {shown(workspace, out)} {state}"
    return conclude(
        arguments.json,
        result.findings,
        summary,
        written=result.has_changed,
        dormant=selection.dormant,
    )


def pack(arguments: Namespace) -> int:
    from krepro.stages import pack as stage

    workspace, selection = flags.selected(arguments)
    out = flags.out(arguments) or workspace.root / shard_layout.INSTALL
    result = stage.pack(workspace, selection, out)
    warn_of_quarantined(result.quarantined)
    summary = (
        f"pack: {plural(len(selection.shards), 'shard')} with {plural(result.entries, 'kernel')} "
        f"in {shown(workspace, out)} ({len(result.written)} written, {len(result.removed)} removed)"
    )
    return conclude(
        arguments.json, result.findings, _dormant(selection) + summary, **facts_of(result)
    )


def check_shards(arguments: Namespace) -> int:
    from krepro.stages import check_shards as stage

    result = stage.check_shards(
        flags.out(arguments),
        flags.filters(arguments),
        flags.path(arguments.symbols),
    )
    warn(result.notes)
    summary = (
        f"check-shards: {plural(result.entries, 'kernel')} in {plural(len(result.shards), 'shard')} "
        f"passed, compared with {'the locks' if result.has_workspace else 'no workspace'}"
    )
    reader = str(result.upstream_reader) if result.upstream_reader else None
    if arguments.symbols:
        summary += f" and with the symbols of {arguments.symbols}"
    if reader:
        summary += f" and read by {reader}"
    if result.left_out:
        summary += f"; {plural(len(result.left_out), 'folder')} left out"
    return conclude(
        arguments.json,
        result.findings,
        summary,
        shards=result.shards,
        entries=result.entries,
        dormant=result.dormant,
        left_out=[folder.path for folder in result.left_out],
        upstream_reader=reader,
    )


def install_shards(arguments: Namespace) -> int:
    from krepro.install import install_shards

    if arguments.remove and flags.filters(arguments) != EVERYTHING:
        raise KreproError(
            "--remove takes out all of this workspace's files; to keep some, drop --remove, "
            "and pack and install those that are to stay"
        )
    workspace, selection = flags.selected(arguments)
    packed = flags.path(arguments.packed) or workspace.root / shard_layout.INSTALL
    plugins = flags.path(arguments.folder)
    assert plugins is not None
    if arguments.remove:
        result = install_shards.remove_shards(workspace, packed, plugins)
    else:
        result = install_shards.install_shards(
            workspace, selection, packed, plugins, is_staging=arguments.staging
        )
    warn_of_quarantined(result.quarantined)
    if arguments.list:
        write_atomically(
            Path(arguments.list), "".join(f"{path}\n" for path in result.files).encode()
        )
    summary = (
        f"install-shards: {plural(len(result.files), 'file')} in {plugins} "
        f"({result.written} written, {result.removed} removed)"
    )
    return conclude(arguments.json, result.findings, summary, **facts_of(result))


def headers(arguments: Namespace) -> int:
    from krepro.descriptors.c_headers.write import write_headers

    workspace = Workspace.find()
    out = flags.out(arguments) or workspace.build / "include"
    files = [shown(workspace, path) for path in write_headers(workspace, out)]
    return conclude(
        arguments.json,
        [],
        f"headers: {plural(len(files), 'file')} in {shown(workspace, out)}",
        files=files,
    )


def split(arguments: Namespace) -> int:
    from krepro.install import split as splitting

    parts = splitting.split(Path(arguments.prefix), Path(arguments.out))
    summary = "\n".join(f"{name}: {plural(count, 'file')}" for name, count in parts.items())
    return conclude(arguments.json, [], summary, parts=parts)


def _dormant(selection: Selection) -> str:
    return "".join(
        f"{op}: dormant, with nothing for these architectures\n" for op in selection.dormant
    )
