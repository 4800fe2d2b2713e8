"""The final stages, one by one."""

import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from krepro.cli.output import conclude, print_displaced
from krepro.model.finding import errors_in
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection, architectures, select
from krepro.operations.shards import layout
from krepro.operations.shards.outputs import shown
from krepro.operations.stages import gate as gating
from krepro.reports.wording import plural


def selected(arguments: Namespace) -> tuple[Workspace, Selection]:
    workspace = Workspace.find()
    return workspace, select(workspace, arguments.arch, arguments.producer, arguments.without)


def out_folder(arguments: Namespace, workspace: Workspace, default: str) -> Path:
    return Path(arguments.out).resolve() if arguments.out else workspace.root / default


def _dormant(selection: Selection) -> str:
    return "".join(
        f"{op}: dormant, with nothing for these architectures\n" for op in selection.dormant
    )


def gate(arguments: Namespace) -> int:
    workspace, selection = selected(arguments)
    summary = (
        f"gate: {plural(len(selection.folders), 'folder')} verified against digests and sources"
    )
    findings = gating.gate(workspace, selection)
    return conclude(
        arguments.json, findings, _dormant(selection) + summary, dormant=selection.dormant
    )


def descriptors(arguments: Namespace) -> int:
    from krepro.operations.stages.descriptors import check_descriptors, write_descriptors

    workspace, selection = selected(arguments)
    out = out_folder(arguments, workspace, layout.DESCRIPTORS)
    findings, changed = gating.check_inputs(workspace, selection), False
    if not errors_in(findings):
        if arguments.check:
            findings += check_descriptors(workspace, selection, out)
        else:
            written = write_descriptors(workspace, selection, out)
            changed = written.has_changed
            print_displaced(written.displaced)
    summary = f"descriptors: {shown(workspace, out)} {'written' if changed else 'is up to date'}"
    return conclude(
        arguments.json,
        findings,
        _dormant(selection) + summary,
        written=changed,
        dormant=selection.dormant,
    )


def pack(arguments: Namespace) -> int:
    from krepro.operations.stages import pack as packing

    workspace, selection = selected(arguments)
    findings = gating.check_inputs(workspace, selection)
    if errors_in(findings):
        return conclude(arguments.json, findings, "")
    out = out_folder(arguments, workspace, layout.INSTALL)
    packed = packing.pack(workspace, selection, out)
    print_displaced(packed.displaced)
    summary = (
        f"pack: {plural(len(selection.shards), 'shard')} with {plural(packed.entries, 'kernel')} "
        f"in {shown(workspace, out)} ({len(packed.written)} written, {len(packed.removed)} removed)"
    )
    return conclude(arguments.json, findings, _dormant(selection) + summary, **asdict(packed))


def check_shards(arguments: Namespace) -> int:
    from krepro.operations.shards import upstream_reader
    from krepro.operations.stages import check_shards

    source = upstream_reader.source()
    for note in source.notes:
        print(f"warning: {note}", file=sys.stderr)
    if arguments.out and Workspace.root_above(Path.cwd()) is None:
        prefix, dormant = Path(arguments.out).resolve(), []
        checked, scope = (
            check_shards.check_without_workspace(prefix, architectures(arguments.arch)),
            "no workspace",
        )
    else:
        workspace = Workspace.find()
        prefix = out_folder(arguments, workspace, layout.INSTALL)
        arches = arguments.arch or (
            check_shards.installed_architectures(prefix) if arguments.out else []
        )
        selection = select(workspace, arches, arguments.producer, arguments.without)
        checked, dormant = (
            check_shards.check_current_shards(workspace, selection, prefix),
            selection.dormant,
        )
        scope = "the locks"
    if reader := upstream_reader.locate(source):
        checked.findings += check_shards.second_opinion(reader, prefix, checked.shards)
    summary = (
        f"check-shards: {plural(checked.entries, 'kernel')} in {plural(len(checked.shards), 'shard')} "
        f"passed, compared with {scope}" + (f" and read by {reader}" if reader else "")
    )
    facts = {"shards": checked.shards, "entries": checked.entries, "dormant": dormant}
    return conclude(
        arguments.json, checked.findings, summary, **facts, upstream_reader=reader and str(reader)
    )


def split(arguments: Namespace) -> int:
    from krepro.operations import split as splitting

    parts = splitting.split(Path(arguments.prefix), Path(arguments.out))
    summary = "\n".join(f"{name}: {plural(count, 'file')}" for name, count in parts.items())
    return conclude(arguments.json, [], summary, parts=parts)
