"""Check packed shards: would hipDNN load every kernel, and is each the recorded one?"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import descriptor_rules, json_text, kpack
from krepro.formats.amdgpu import TARGETS
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection
from krepro.operations.shards import layout, strays, upstream_reader
from krepro.operations.shards.archive_check import ArchiveChecker, Parsed
from krepro.operations.shards.contents import Contents, contents_of
from krepro.operations.shards.describe import describe
from krepro.operations.shards.loader import Document, Fault, Loader
from krepro.operations.shards.outputs import shown
from krepro.operations.stages.gate import nothing_selected
from krepro.operations.stages.pack import is_complete
from krepro.operations.survey.folders import findings_of
from krepro.storage.files import list_files, read_if_present


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    entries: int = 0


def check_current_shards(workspace: Workspace, selection: Selection, prefix: Path) -> Checked:
    """Shards are compared with the locks, so those must be sound and current first."""
    findings = findings_of(workspace, selection.folders, with_data=False)
    checked = Checked() if errors_in(findings) else check_shards(workspace, selection, prefix)
    checked.findings[:0] = findings
    return checked


def check_shards(
    workspace: Workspace, selection: Selection, prefix: Path, parsed: Mapping[str, Parsed] = {}
) -> Checked:
    """Needs the locks in git, but neither the objects' folders nor DVC."""
    root, is_default = prefix / layout.LOADER_ROOT, prefix == workspace.root / layout.INSTALL
    repair = "krepro pack" + selection.flags
    repair += "" if is_default else f" --out {shlex.quote(shown(workspace, prefix))}"
    result = Checked(nothing_selected(selection))

    def report(code: str, path: str, message: str) -> None:
        result.findings.append(Finding(code, shown(workspace, root / path), message, repair))

    # An installed tree has neither the stamp nor the sidecars.
    stamp = read_if_present(root / layout.STAMP)
    is_build_tree = is_default or stamp is not None
    present = {entry.name for entry in root.iterdir()} - {layout.STAMP} if root.is_dir() else set()
    if present and is_build_tree and not is_complete(stamp):
        report(
            "shard-missing", layout.STAMP, "is missing or unfinished, so packing did not complete"
        )
    for name in sorted(present - selection.shards.keys()):
        if not (
            selection.arch_flags and name.startswith("gfx") and name not in selection.arch_flags
        ):
            report("shard-extra", name, "is no shard of a selected architecture")

    descriptions = describe(workspace, selection.folders)
    loader, archives = Loader(), ArchiveChecker(parsed)
    for arch, folders in selection.shards.items():
        files, faults = _inspect(root / arch, loader, archives)
        if files:
            expected = contents_of(arch, folders, descriptions)
            faults += _compare(
                arch, files, expected, {path for _, path, _ in faults}, is_build_tree
            )
            result.shards.append(arch)
        for code, path, message in faults:
            report(code, f"{arch}/{path}", message)
    result.entries = archives.entries
    usual = f"{layout.INSTALL}/{layout.LOADER_ROOT}"
    if result.findings and not strays.is_under_build(workspace, root, usual):
        others = _strays(root, present, selection)
        result.findings = list(strays.with_removals(workspace, result.findings, others))
    return result


def _strays(root: Path, present: set[str], selection: Selection) -> Iterator[Path]:
    ledger = strays.Ledger(root, layout.STAMP)
    for name in present:
        if (root / name).is_symlink() or not (root / name).is_dir():
            yield root / name
        elif others := ledger.strays_in(root / name):
            is_selected = name in selection.shards
            yield from (root / name / other for other in others) if is_selected else [root / name]


def installed_architectures(prefix: Path) -> list[str]:
    """Those of an installed tree, which holds what its build chose. A build tree must hold all."""
    root = prefix / layout.LOADER_ROOT
    is_installed = root.is_dir() and not (root / layout.STAMP).exists()
    return (
        sorted(entry.name for entry in root.iterdir() if entry.name in TARGETS)
        if is_installed
        else []
    )


def check_without_workspace(prefix: Path, arches: Sequence[str]) -> Checked:
    """The loader's rules and each archive's bytes, with no locks to say what should be there."""
    root, result = prefix / layout.LOADER_ROOT, Checked()
    loader, archives = Loader(), ArchiveChecker({})
    for arch in arches or sorted(path.name for path in root.glob("gfx*")):
        _, faults = _inspect(root / arch, loader, archives)
        result.findings += [
            Finding(code, str(root / arch / path), message, "pack and install it again")
            for code, path, message in faults
        ]
        result.shards.append(arch)
    result.entries = archives.entries
    if not (result.entries or result.findings):
        result.findings.append(
            Finding("nothing-to-check", str(root), "holds no kernel", "correct --out")
        )
    return result


def second_opinion(reader: Path, prefix: Path, arches: Sequence[str]) -> Iterator[Finding]:
    archives = [
        path
        for arch in arches
        for path in sorted((prefix / layout.LOADER_ROOT / arch).rglob("*.kpack"))
    ]
    for path, message in upstream_reader.disagreements(reader, archives):
        yield Finding("archive-unreadable", str(path), message, "krepro pack")


def _inspect(
    shard: Path, loader: Loader, archives: ArchiveChecker
) -> tuple[dict[str, bytes], list[Fault]]:
    files: dict[str, bytes] = {}
    documents: list[Document] = []
    faults = [] if shard.is_symlink() else list(_read(shard, files, documents))
    if not files:
        return files, [
            ("shard-missing", "", "is missing, or is a link, which the loader does not enter")
        ]
    faults += loader.load(shard.name, documents)
    return files, [*faults, *archives.check(shard.name, files, loader.kernels)]


def _read(shard: Path, files: dict[str, bytes], documents: list[Document]) -> Iterator[Fault]:
    for path, entry in list_files(shard).items():
        content = None if entry.is_symlink() else read_if_present(entry.path)
        if content is None:
            yield "shard-link", path, "is not a real file, and the provider refuses links"
            continue
        files[path] = content
        if kind := descriptor_rules.kind_of(entry.name):
            try:
                documents.append(Document(path, kind, descriptor_rules.read(content, kind)))
            except FormatError as error:
                yield "loader-drops-file", path, str(error)


def _compare(
    arch: str,
    files: Mapping[str, bytes],
    expected: Contents,
    reported: set[str],
    is_build_tree: bool,
) -> Iterator[Fault]:
    archive = layout.archive_path(arch)
    for path in sorted((files.keys() | expected.files.keys() | {archive}) - reported):
        if path not in files:
            if is_build_tree or not path.endswith(layout.SIDECAR_SUFFIX):
                yield "shard-missing", path, "is missing"
        elif path == archive:
            for message in _archive_differences(arch, files[path]):
                yield "shard-changed", path, message
        elif path not in expected.files:
            yield "shard-extra", path, "belongs to no selected op"
        elif files[path] != expected.files[path]:
            yield "shard-changed", path, _difference(path, files[path], expected.files[path])


def _archive_differences(arch: str, content: bytes) -> Iterator[str]:
    """Its entries are sound by now. This sees a change to the bytes that no reader looks at."""
    archive = kpack.read(content)
    entries = [
        (entry.key, kpack.Blob(archive.stored(entry), entry.original_size))
        for entry in archive.entries.values()
        if entry.arch == arch
    ]
    if kpack.write(layout.GROUP, arch, entries, archive.scheme) != content:
        yield "has a header or table of contents that pack would not write"


def _difference(path: str, found: bytes, expected: bytes) -> str:
    if path.endswith(".kdp.json"):
        ours, theirs = _kernels(expected), _kernels(found)
        for name in sorted(ours.keys() | theirs.keys()):
            if name not in theirs or name not in ours:
                return f"{'lacks the' if name in ours else 'has the unrecorded'} kernel {name}"
            for key, value in ours[name].items():
                if theirs[name].get(key) != value:
                    return f"the {key} of {name} disagrees with the object and the spec that was compiled"
    return "differs from what the objects and their specs give"


def _kernels(pack: bytes) -> dict[str, Json]:
    kernels = json_text.read_object(pack)["kernelDescriptors"]
    return {kernel["name"]: kernel for kernel in kernels if isinstance(kernel, dict)}
