"""The last stage. Would hipDNN load every kernel of the shards, and is each the recorded one?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from krepro.formats.amdgpu import TARGETS
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection, architectures, nothing_selected, select
from krepro.operations.shards import layout, strays, upstream_reader
from krepro.operations.shards.archive_check import Loadable
from krepro.operations.shards.contents import descriptor_files
from krepro.operations.shards.description import describe
from krepro.operations.shards.inspection import Inspector, differences
from krepro.operations.shards.outputs import shown
from krepro.operations.stages.pack import is_complete
from krepro.operations.survey.folders import findings_of
from krepro.storage.files import read_if_present


@dataclass
class Checked:
    """What was checked, against what, and what is wrong with it."""

    findings: list[Finding] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    entries: int = 0
    dormant: list[str] = field(default_factory=list)
    has_workspace: bool = True
    upstream_reader: Path | None = None  # that has read the archives too
    notes: list[str] = field(default_factory=list)


def check_shards(
    out: Path | None, arches: Sequence[str], producers: Sequence[str], without: Sequence[str]
) -> Checked:
    """Check the workspace's shards, or those under `out`, for which no workspace is needed."""
    source = upstream_reader.source()
    if out and Workspace.root_above(Path.cwd()) is None:
        prefix = out
        checked = _check_alone(prefix, architectures(arches))
    else:
        workspace = Workspace.find()
        prefix = out or workspace.root / layout.INSTALL
        if out and not arches:
            arches = _installed_architectures(prefix)
        checked = check_current(workspace, select(workspace, arches, producers, without), prefix)
    checked.notes = source.notes
    checked.upstream_reader = upstream_reader.locate(source)
    if checked.upstream_reader:
        checked.findings += _second_opinion(checked.upstream_reader, prefix, checked.shards)
    return checked


def check_current(workspace: Workspace, selection: Selection, prefix: Path) -> Checked:
    """Shards are compared with the locks, so those must be sound and current first."""
    findings = findings_of(workspace, selection.folders, with_data=False)
    if errors_in(findings):
        return Checked(findings, dormant=selection.dormant)
    checked = check_against_locks(workspace, selection, prefix, {})
    checked.findings = findings + checked.findings
    return checked


def check_against_locks(
    workspace: Workspace, selection: Selection, prefix: Path, already_read: Mapping[str, Loadable]
) -> Checked:
    """Needs the locks in git, but neither the objects' folders nor DVC."""
    root = prefix / layout.LOADER_ROOT
    is_default = prefix == workspace.root / layout.INSTALL
    elsewhere = [] if is_default else ["--out", shown(workspace, prefix)]
    repair = command("krepro", "pack", *selection.flags, *elsewhere)
    result = Checked(nothing_selected(selection), dormant=selection.dormant)

    def report(code: Code, path: str, message: str) -> None:
        result.findings.append(Finding(code, shown(workspace, root / path), message, repair))

    stamp = read_if_present(root / layout.STAMP)
    is_installed = stamp is None and not is_default  # such a tree has no stamp and no sidecars
    present = _names_in(root) - {layout.STAMP}
    if present and not is_installed and not is_complete(stamp):
        message = "is missing or unfinished, so packing did not complete"
        report(Code.SHARD_MISSING, layout.STAMP, message)
    for name in sorted(present - selection.shards.keys()):
        is_left_out = selection.arch_flags and name not in selection.arch_flags
        if not (is_left_out and name.startswith("gfx")):
            report(Code.SHARD_EXTRA, name, "is no shard of a selected architecture")

    descriptions = describe(workspace, selection.folders)
    inspector = Inspector(already_read)
    for arch, folders in selection.shards.items():
        found = inspector.inspect(root / arch)
        faults = list(found.faults)
        if found.files:
            expected = descriptor_files(arch, folders, descriptions)
            faults += differences(arch, found, expected, is_installed=is_installed)
            result.shards.append(arch)
        for fault in faults:
            report(fault.code, f"{arch}/{fault.path}", fault.message)
    result.entries = inspector.entries

    usual = f"{layout.INSTALL}/{layout.LOADER_ROOT}"
    if result.findings and not strays.is_under_build(workspace, root, usual):
        others = _strays(root, present, selection)
        result.findings = list(strays.with_removals(workspace, result.findings, others))
    return result


def _check_alone(prefix: Path, arches: Sequence[str]) -> Checked:
    """The loader's rules and each archive's bytes, with no locks to say what should be there."""
    root = prefix / layout.LOADER_ROOT
    result = Checked(has_workspace=False)
    repair = Advice("pack and install it again")
    inspector = Inspector({})
    for arch in arches or sorted(path.name for path in root.glob("gfx*")):
        for fault in inspector.inspect(root / arch).faults:
            result.findings.append(
                Finding(fault.code, str(root / arch / fault.path), fault.message, repair)
            )
        result.shards.append(arch)
    result.entries = inspector.entries
    if not (result.entries or result.findings):
        result.findings.append(
            Finding(Code.NOTHING_TO_CHECK, str(root), "holds no kernel", Advice("correct --out"))
        )
    return result


def _names_in(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()


def _strays(root: Path, present: set[str], selection: Selection) -> Iterator[Path]:
    ledger = strays.Ledger(root, layout.STAMP)
    for name in present:
        place = root / name
        if place.is_symlink() or not place.is_dir():
            yield place
        elif name in selection.shards:
            yield from (place / other for other in ledger.strays_in(place))
        elif ledger.strays_in(place):
            yield place


def _installed_architectures(prefix: Path) -> list[str]:
    """Those of an installed tree, which holds what its build chose. A build tree must hold all."""
    names = _names_in(prefix / layout.LOADER_ROOT)
    return [] if layout.STAMP in names else sorted(names & TARGETS.keys())


def _second_opinion(reader: Path, prefix: Path, arches: Sequence[str]) -> Iterator[Finding]:
    archives = []
    for arch in arches:
        archives += sorted((prefix / layout.LOADER_ROOT / arch).rglob("*.kpack"))
    for path, message in upstream_reader.disagreements(reader, archives):
        yield Finding(Code.ARCHIVE_UNREADABLE, str(path), message, command("krepro", "pack"))
