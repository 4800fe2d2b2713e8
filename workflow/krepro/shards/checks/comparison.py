"""Check the shards under a prefix, either against the locks or by the loader's rules alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.formats.descriptor_loaders import PORTABLE, Provider
from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.repairs import Advice, Repair, command, regenerate
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files, receipts
from krepro.shards.checks.archives import Loadable
from krepro.shards.checks.fault import END_THE_CLASH, Fault, as_finding
from krepro.shards.checks.inspection import Inspector, find_differences
from krepro.shards.checks.installed_tree import check_other_packers, is_installed
from krepro.shards.checks.loader_root import RootCheck
from krepro.shards.checks.packed_selection import PackedSelection, widen_to_packed
from krepro.shards.checks.provider_rules import find_provider_faults
from krepro.shards.checks.vocabulary import find_vocabulary_faults
from krepro.shards.contents import archive_entries, descriptor_files
from krepro.shards.output_folder import read_ledger, shards_output
from krepro.shards.outputs import COMPLETE_STAMP, display_path
from krepro.storage.files import list_files, read_if_present
from krepro.workspace.selection import Selection, check_selection_not_empty

_TELL_THEM_APART = Advice("make the two differ, in the op's rows or under `descriptors` in op.yaml")
_ASK_THE_OTHER_PACKER = Advice("have the packer of that file install it again")
_MOST_EXAMPLES = 3
_OUT_OF_DATE = " (the shard is as it was packed, so it is only out of date)"


@dataclass
class CheckResult:
    """What a check of shards covered, and what it found."""

    findings: list[Finding] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    entries: int = 0
    dormant: list[str] = field(default_factory=list)
    left_out: list[Folder] = field(default_factory=list)
    has_workspace: bool = True
    provider: Provider = PORTABLE
    upstream_reader: Path | None = None  # the `rocm_kpack` that also read the archives
    notes: list[str] = field(default_factory=list)


def check_against_locks(
    workspace: Workspace,
    selection: Selection,
    prefix: Path,
    already_read: Mapping[str, Loadable],
    symbols: Path | None = None,
    *,
    must_be_packed: bool = False,
    provider: Provider | None = None,
) -> CheckResult:
    """Compare the shards under `prefix` with the locks, and apply the loader's rules to them.

    This needs neither the objects' folders nor DVC. With `must_be_packed`, the shards are about to
    be installed, so they may hold nothing but the selection. `provider` replaces the workspace's.
    """
    provider = provider or workspace.params.provider
    installed = not must_be_packed and is_installed(prefix, workspace)
    packed = widen_to_packed(workspace, selection, shard_layout.loader_root(prefix))
    if must_be_packed and packed.selection.shards != selection.shards:
        packed = PackedSelection(selection)
    elif must_be_packed:
        packed = replace(packed, uncertain={})
    comparison = _Comparison(workspace, packed, prefix, installed, provider)
    return comparison.run(Inspector(already_read), RootCheck(provider, symbols))


class _Comparison:
    """One comparison of a packed or installed tree with the locks."""

    def __init__(
        self,
        workspace: Workspace,
        packed: PackedSelection,
        prefix: Path,
        is_installed: bool,
        provider: Provider,
    ) -> None:
        selection = packed.selection
        self._packed = packed
        self._provider = provider
        self._workspace = workspace
        self._selection = selection
        self._root = shard_layout.loader_root(prefix)
        self._output = shards_output(workspace, self._root)
        self._is_installed = is_installed
        self._result = CheckResult(check_selection_not_empty(selection), dormant=selection.dormant)
        # Both hold paths relative to the root.
        self._checked: set[str] = set()  # the files that were checked as this workspace's
        self._expected: set[str] = set()  # the files that `pack` would write

        pack = ["krepro", "pack", *selection.flags]
        self._repair: Repair = command(*pack)
        if is_installed:
            plugins = display_path(workspace, self._root.parents[1])
            install = command("krepro", "install-shards", plugins, *selection.flags)
            self._repair = command(*pack, then=install)
        elif prefix != workspace.root / shard_layout.INSTALL:
            self._repair = command(*pack, "--out", display_path(workspace, prefix))

    def run(self, inspector: Inspector, root_check: RootCheck) -> CheckResult:
        """Check the top level, then each selected shard, and then the root as a whole."""
        result = self._result
        present = names_in(self._root) - {shard_layout.STAMP}
        if not self._is_installed:
            self._check_top_level(present)
        for arch in self._selection.shards:
            self._check_shard(arch, inspector, root_check)
        result.entries = inspector.entries

        # A clash may only be the result of a wrongly packed shard, which packing again would fix.
        if errors_in(result.findings):
            clash_repair = self._repair
        elif self._is_installed:
            clash_repair = END_THE_CLASH
        else:
            clash_repair = _TELL_THEM_APART
        if self._is_installed:
            self._add_other_packers(root_check)
        for fault in root_check.faults():
            self._report(fault, clash_repair)

        is_a_users_folder = not (self._is_installed or self._output.is_default)
        if result.findings and is_a_users_folder:
            foreign = self._find_foreign(present)
            result.findings = foreign_files.advise_removal(result.findings, foreign)
        return result

    def _check_top_level(self, present: set[str]) -> None:
        """Check the stamp of a packed tree, and that it holds nothing but the expected shards."""
        stamp = read_if_present(self._output.stamp) or b""
        if present and not stamp.startswith(COMPLETE_STAMP):
            message = "is missing or unfinished, so packing did not complete"
            self._report(Fault(Code.SHARD_MISSING, shard_layout.STAMP, message), self._repair)
        arches = self._selection.asked.arches
        for name in sorted(present - self._selection.shards.keys() - self._packed.other_shards):
            is_filtered_out = arches and name not in arches and name.startswith("gfx")
            if not is_filtered_out:
                message = "is not the shard of a selected architecture"
                self._report(Fault(Code.SHARD_EXTRA, name, message), self._repair)

    def _check_shard(self, arch: str, inspector: Inspector, root_check: RootCheck) -> None:
        folders = self._selection.shards[arch]
        expected = descriptor_files(self._workspace, arch, folders)
        archives = archive_entries(self._workspace, arch, folders)
        expected_paths = expected.keys() | {archive.path for archive in archives}
        own_files, all_files = self._locate_files(arch, expected_paths)
        self._expected.update(f"{arch}/{path}" for path in expected_paths)
        self._checked.update(f"{arch}/{path}" for path in own_files)

        inspected = inspector.inspect(arch, own_files, expected)
        faults = list(inspected.faults)
        if inspected.files:
            differences = find_differences(
                inspected, expected, archives, is_installed=self._is_installed
            )
            if differences and self._is_as_packed(arch):
                differences = [
                    replace(fault, message=fault.message + _OUT_OF_DATE) for fault in differences
                ]
            faults += differences
            # A file that differs from the locks is to be packed again before it is judged.
            current = [
                each
                for each in inspected.descriptors
                if inspected.files[each.path] == expected.get(each.path)
            ]
            faults += find_provider_faults(self._provider, current)
            faults += find_vocabulary_faults(current)
            self._result.shards.append(arch)

        uncertain = self._packed.uncertain.get(arch)
        for fault in faults:
            repair = self._repair
            if uncertain and fault.code is Code.SHARD_EXTRA:
                folder = uncertain[0]
                message = (
                    f"cannot be compared: it may belong to {folder.path}, which has no valid lock"
                )
                fault = replace(fault, message=message)
                repair = regenerate(folder)
            self._report(replace(fault, path=f"{arch}/{fault.path}"), repair)
        if len(all_files) > len(own_files):
            for fault in check_other_packers(self._provider, arch, all_files, inspected):
                self._report(replace(fault, path=f"{arch}/{fault.path}"), _ASK_THE_OTHER_PACKER)
        root_check.add(arch, inspected.descriptors)
        if not self._is_installed:
            root_check.end_shard()

    def _locate_files(
        self, arch: str, expected: set[str]
    ) -> tuple[dict[str, Path], dict[str, Path]]:
        """Return the files of a shard that are to be compared with the locks, and all its files."""
        shard = self._root / arch
        if not self._is_installed:
            entries = {} if shard.is_symlink() else list_files(shard)
            files = {path: Path(entry) for path, entry in entries.items()}
            return files, files
        files = receipts.shard_files(shard)
        own_paths = set(expected)
        receipt = shard / receipts.receipt_file_name(self._workspace.params.archive)
        if receipt.exists():
            own_paths.update(receipts.listed_files(receipt))
        return {path: file for path, file in files.items() if path in own_paths}, files

    def _is_as_packed(self, arch: str) -> bool:
        return foreign_files.is_as_written(self._root, arch, read_ledger(self._output))

    def _add_other_packers(self, root_check: RootCheck) -> None:
        """Add the rest of an installed root to the check, and warn of the shards that are shared."""
        others = [path for path in list_files(self._root) if path not in self._checked]
        root_check.add_files(self._root, others)
        in_own_shards = []
        for path in others:
            arch, _, path_in_shard = path.partition("/")
            if arch in self._selection.shards and not receipts.is_receipt(path_in_shard):
                in_own_shards.append(path)
        if in_own_shards:
            examples = ", ".join(in_own_shards[:_MOST_EXAMPLES])
            message = (
                f"also holds {len(in_own_shards)} files of other packers, such as {examples}. "
                "They were checked against the loader's rules, but no lock says what they should be"
            )
            advice = Advice("let their own packer check that nothing is missing")
            self._result.findings.append(
                warning(
                    Code.SHARD_SHARED, display_path(self._workspace, self._root), message, advice
                )
            )

    def _report(self, fault: Fault, repair: Repair) -> None:
        path = display_path(self._workspace, self._root / fault.path)
        self._result.findings.append(as_finding(fault, path, repair))

    def _find_foreign(self, present: set[str]) -> set[str]:
        """Return the display paths of the foreign files and folders that `pack` would not remove."""
        ledger = read_ledger(self._output)
        paths: set[str] = set()
        for name in present:
            on_disk = foreign_files.hash_files(self._root, name)
            unlisted = foreign_files.unlisted_files(on_disk, ledger)
            if name in self._selection.shards:
                paths |= set(unlisted) - self._expected
            elif unlisted:
                paths.add(name)
        return {display_path(self._workspace, self._root / path) for path in paths}


def check_without_locks(
    prefix: Path, arches: Sequence[str], symbols: Path | None, provider: Provider
) -> CheckResult:
    """Apply the loader's rules to the shards under `prefix`, and verify their archives.

    With no locks, nothing says which kernels the shards should hold.
    """
    root = shard_layout.loader_root(prefix)
    result = CheckResult(has_workspace=False)
    inspector = Inspector({})
    root_check = RootCheck(provider, symbols)
    advice = Advice("pack and install it again")
    for arch in arches or sorted(path.name for path in root.glob("gfx*")):
        inspected = inspector.inspect(arch, receipts.shard_files(root / arch))
        for fault in (
            *inspected.faults,
            *find_provider_faults(provider, inspected.descriptors),
            *find_vocabulary_faults(inspected.descriptors),
        ):
            result.findings.append(as_finding(fault, str(root / arch / fault.path), advice))
        root_check.add(arch, inspected.descriptors)
        result.shards.append(arch)
    result.entries = inspector.entries

    elsewhere = [path for path in list_files(root) if path.partition("/")[0] not in result.shards]
    root_check.add_files(root, elsewhere)
    for fault in root_check.faults():
        result.findings.append(as_finding(fault, str(root / fault.path), END_THE_CLASH))
    if not (result.entries or errors_in(result.findings)):
        result.findings.append(
            Finding(Code.NOTHING_TO_CHECK, str(root), "holds no kernel", Advice("correct --out"))
        )
    return result


def names_in(folder: Path) -> set[str]:
    """Return the names in a folder, or none if it does not exist."""
    return {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
