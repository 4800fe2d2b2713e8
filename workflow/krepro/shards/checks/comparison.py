"""Check the shards under a prefix against the locks, or by the loader's rules alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.repairs import Advice, Repair, command, regenerate
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files, receipts
from krepro.shards.checks.archives import Loadable
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.inspection import Inspector, differences
from krepro.shards.checks.installed_tree import faults_of_others, is_installed
from krepro.shards.checks.loader_root import RootCheck
from krepro.shards.checks.packed_selection import AsPacked, as_packed
from krepro.shards.contents import archives_of, descriptor_files
from krepro.shards.outputs import is_complete, shown
from krepro.storage.files import list_files, read_if_present
from krepro.workspace.selection import Selection, nothing_selected

END_THE_CLASH = Advice("ship that op by one packer only, or give it another engine name and ids")
_TELL_THEM_APART = Advice("make those differ, in the op's rows or under `descriptors` in op.yaml")
_OF_ANOTHER_PACKER = Advice("have the packer of that file install it again")
_ADVICE = {
    Code.SYMBOL_MISSING: Advice("register it in the provider, or correct the symbol's name"),
    Code.SCORER_OFF: Advice("add the scorer and its model to the op's descriptors"),
}
_OTHERS_NAMED = 3
_OUT_OF_DATE = " (the shard is as it was packed, so it is only out of date)"


@dataclass
class Checked:
    """What was checked, against what, and what is wrong with it."""

    findings: list[Finding] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    entries: int = 0
    dormant: list[str] = field(default_factory=list)
    left_out: list[Folder] = field(default_factory=list)
    has_workspace: bool = True
    upstream_reader: Path | None = None  # that has read the archives too
    notes: list[str] = field(default_factory=list)


def check_against_locks(
    workspace: Workspace,
    selection: Selection,
    prefix: Path,
    already_read: Mapping[str, Loadable],
    symbols: Path | None = None,
    *,
    must_be_packed: bool = False,
) -> Checked:
    """Needs the locks in git, but neither the objects' folders nor DVC.

    With `must_be_packed`, the shards are about to be installed, so they may hold nothing else.
    """
    installed = not must_be_packed and is_installed(prefix, workspace)
    packed = as_packed(workspace, selection, shard_layout.loader_root(prefix))
    if must_be_packed and packed.selection.shards != selection.shards:
        packed = AsPacked(selection)
    elif must_be_packed:
        packed = replace(packed, uncertain={})
    comparison = _Comparison(workspace, packed, prefix, installed)
    return comparison.run(Inspector(already_read), RootCheck(symbols))


class _Comparison:
    def __init__(
        self, workspace: Workspace, packed: AsPacked, prefix: Path, is_installed: bool
    ) -> None:
        selection = packed.selection
        self._packed = packed
        self._workspace = workspace
        self._selection = selection
        self._root = shard_layout.loader_root(prefix)
        self._is_installed = is_installed
        self._result = Checked(nothing_selected(selection), dormant=selection.dormant)
        self._own: set[str] = set()  # the workspace's files that were checked, from the root

        self._repair: Repair = command("krepro", "pack", *selection.flags)
        if self._is_installed:
            plugins = shown(workspace, self._root.parents[1])
            install = command("krepro", "install-shards", plugins, *selection.flags)
            self._repair = command("krepro", "pack", *selection.flags, then=install)
        elif prefix != workspace.root / shard_layout.INSTALL:
            self._repair = command(
                "krepro", "pack", *selection.flags, "--out", shown(workspace, prefix)
            )

    def run(self, inspector: Inspector, whole: RootCheck) -> Checked:
        result = self._result
        present = names_in(self._root) - {shard_layout.STAMP}
        if not self._is_installed:
            self._check_top(present)
        for arch in self._selection.shards:
            self._check_shard(arch, inspector, whole)
        result.entries = inspector.entries

        is_packed_wrongly = bool(errors_in(result.findings))
        if self._is_installed:
            self._add_others(whole)
        advice = END_THE_CLASH if self._is_installed else _TELL_THEM_APART
        for fault in whole.faults():
            self._report(fault, self._repair if is_packed_wrongly else advice)

        is_a_users = not (
            self._is_installed or foreign_files.is_the_usual_root(self._workspace, self._root)
        )
        if result.findings and is_a_users:
            result.findings = list(
                foreign_files.with_removals(self._workspace, result.findings, self._strays(present))
            )
        return result

    def _check_top(self, present: set[str]) -> None:
        if present and not is_complete(read_if_present(self._root / shard_layout.STAMP)):
            message = "is missing or unfinished, so packing did not complete"
            self._report(Fault(Code.SHARD_MISSING, shard_layout.STAMP, message), self._repair)
        asked = self._selection.asked.arches
        for name in sorted(present - self._selection.shards.keys() - self._packed.other_shards):
            is_left_out = asked and name not in asked and name.startswith("gfx")
            if not is_left_out:
                self._report(
                    Fault(Code.SHARD_EXTRA, name, "is no shard of a selected architecture"),
                    self._repair,
                )

    def _check_shard(self, arch: str, inspector: Inspector, whole: RootCheck) -> None:
        folders = self._selection.shards[arch]
        expected = descriptor_files(self._workspace, arch, folders)
        archives = archives_of(self._workspace, arch, folders)
        shard = self._root / arch
        if self._is_installed:
            everyones = receipts.files_of(shard)
            ours = {*expected, *(archive.path for archive in archives)}
            receipt = shard / receipts.receipt_file_name(self._workspace.params.archive)
            if receipt.exists():
                ours.update(receipts.listed_files(receipt))
            places = {path: place for path, place in everyones.items() if path in ours}
        else:
            entries = {} if shard.is_symlink() else list_files(shard)
            places = everyones = {path: Path(entry) for path, entry in entries.items()}
        self._own.update(f"{arch}/{path}" for path in places)

        found = inspector.inspect(arch, places)
        faults = list(found.faults)
        if found.files:
            differing = list(
                differences(found, expected, archives, is_installed=self._is_installed)
            )
            if differing and foreign_files.ledger_of_shards(
                self._workspace, self._root
            ).is_as_written(shard):
                differing = [
                    replace(each, message=each.message + _OUT_OF_DATE) for each in differing
                ]
            faults += differing
            self._result.shards.append(arch)
        uncertain = self._packed.uncertain.get(arch)
        for fault in faults:
            repair = self._repair
            if uncertain and fault.code is Code.SHARD_EXTRA:
                message = (
                    f"cannot be compared: it may be of {uncertain[0].path}, which has no sound lock"
                )
                fault, repair = replace(fault, message=message), regenerate(uncertain[0])
            self._report(replace(fault, path=f"{arch}/{fault.path}"), repair)
        if len(everyones) > len(places):
            for fault in faults_of_others(arch, everyones, found.faults):
                self._report(replace(fault, path=f"{arch}/{fault.path}"), _OF_ANOTHER_PACKER)
        whole.add(arch, found.descriptors)
        if not self._is_installed:
            whole.end_a_shard()

    def _add_others(self, whole: RootCheck) -> None:
        others = [path for path in list_files(self._root) if path not in self._own]
        whole.add_files(self._root, others)
        beside_ours = [
            path
            for path in others
            if path.partition("/")[0] in self._selection.shards
            and not receipts.is_receipt(path.partition("/")[2])
        ]
        if beside_ours:
            named = ", ".join(beside_ours[:_OTHERS_NAMED])
            message = (
                f"also holds {len(beside_ours)} files of others, such as {named}. "
                "They were held to the loader's rules, but no lock says what they should be"
            )
            advice = Advice("let their own packer check that nothing is missing")
            self._result.findings.append(
                warning(Code.SHARD_SHARED, shown(self._workspace, self._root), message, advice)
            )

    def _report(self, fault: Fault, repair: Repair) -> None:
        self._result.findings.append(
            as_finding(fault, shown(self._workspace, self._root / fault.path), repair)
        )

    def _strays(self, present: set[str]) -> Iterator[Path]:
        ledger = foreign_files.ledger_of_shards(self._workspace, self._root)
        for name in present:
            place = self._root / name
            if place.is_symlink() or not place.is_dir():
                yield place
            elif name in self._selection.shards:
                yield from (place / other for other in ledger.strays_in(place))
            elif ledger.strays_in(place):
                yield place


def check_alone(prefix: Path, arches: Sequence[str], symbols: Path | None) -> Checked:
    """The loader's rules and each archive's bytes, with no locks to say what should be there."""
    root = shard_layout.loader_root(prefix)
    result = Checked(has_workspace=False)
    inspector = Inspector({})
    whole = RootCheck(symbols)
    for arch in arches or sorted(path.name for path in root.glob("gfx*")):
        found = inspector.inspect(arch, receipts.files_of(root / arch))
        for fault in found.faults:
            result.findings.append(
                as_finding(
                    fault, str(root / arch / fault.path), Advice("pack and install it again")
                )
            )
        whole.add(arch, found.descriptors)
        result.shards.append(arch)
    result.entries = inspector.entries

    whole.add_files(
        root, (path for path in list_files(root) if path.partition("/")[0] not in result.shards)
    )
    result.findings += [
        as_finding(fault, str(root / fault.path), END_THE_CLASH) for fault in whole.faults()
    ]
    if not (result.entries or errors_in(result.findings)):
        result.findings.append(
            Finding(Code.NOTHING_TO_CHECK, str(root), "holds no kernel", Advice("correct --out"))
        )
    return result


def as_finding(fault: Fault, path: str, repair: Repair) -> Finding:
    return Finding(fault.code, path, fault.message, _ADVICE.get(fault.code, repair), fault.severity)


def names_in(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
