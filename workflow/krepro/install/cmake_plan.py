"""What the CMake module needs to know at configure time. It reads files and nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common.inputs import Kind, parents
from krepro.formats.amdgpu import TARGETS, processor_of
from krepro.model import params
from krepro.model.authored import Authored
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.op import Op
from krepro.model.shipping import Derived
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.producers import FAMILIES, PRODUCERS
from krepro.shards.checks import upstream_reader
from krepro.workspace.checks.tuning import check_tuning
from krepro.workspace.folder_state import FolderState, as_obstacles_to_shipping, inspect_folder
from krepro.workspace.selection import Selection, select


@dataclass(frozen=True)
class Configuration:
    """What can be packed, what cannot, and which files would change that."""

    flags: list[str]  # of pack and check-shards
    shards: list[str]
    missing: list[Finding]
    stale: list[Finding]
    dormant: list[str]
    depends: list[str]
    notes: list[str]
    roots: tuple[str, ...]
    unknown: list[str]  # GPU targets that krepro has never heard of
    exports: dict[str, list[str]]  # upstream's variables that list architectures


def configure(
    workspace: Workspace, arches: Sequence[str], disabled: Sequence[str]
) -> Configuration:
    notes = upstream_reader.source().notes
    producers = [name for name in PRODUCERS if name not in disabled]

    words = split_names(*arches)
    known = [word for word in words if processor_of(word) in TARGETS]
    switched_off = [
        folder.path
        for folder in workspace.folders()
        if _is_of_a_family(workspace.ops[folder.op_path], disabled)
    ]

    def selected(without: Sequence[str]) -> Selection:
        """To `select`, no producer or no architecture would mean all of them."""
        if not producers or (words and not known):
            return Selection({}, [])
        return select(
            workspace,
            Filters(
                arches=tuple(known), producers=tuple(producers), without=(*switched_off, *without)
            ),
        )

    wanted = selected(without=())
    missing = []
    stale = []
    without_data = []
    depends = {params.FILE, *(op.file for op in workspace.ops.values())}
    for folder in wanted.folders:
        state = inspect_folder(workspace, folder)
        # Data that is there, but damaged or of another revision, must not drop out of a shard.
        of_its_data = [each for each in state.data.findings if each.code is Code.DATA_NOT_PULLED]
        if of_its_data:
            without_data.append(folder.path)
        missing += of_its_data
        stale += [
            finding
            for finding in errors_in(as_obstacles_to_shipping(state))
            if finding not in of_its_data
        ]
        stale += errors_in(check_tuning(workspace, folder, state.lock))
        depends.update(_files_of(workspace, state))
    shipped = selected(without_data)

    present = {op.producer.name for op in workspace.ops.values()}
    active = {workspace.ops[folder.op_path].producer.name for folder in wanted.folders}
    dormant = [f"the {name} producer" for name in producers if name in present - active]
    return Configuration(
        flags=shipped.flags,
        shards=list(shipped.shards),
        missing=missing,
        stale=stale,
        dormant=dormant + wanted.dormant,
        depends=sorted(path for path in depends if (workspace.root / path).exists()),
        notes=notes,
        roots=workspace.params.roots,
        unknown=[word for word in words if word not in known],
        exports=_exports(workspace, shipped),
    )


def _places(op: Op) -> set[tuple[str, str]]:
    """The families in upstream's root that it ships in, each with its name there."""
    if isinstance(op.form, Authored):
        paths = [pack.path for pack in op.form.packs]
    else:
        paths = [f"{op.form.folder}/"] if isinstance(op.form, Derived) else []
    parts = (path.split("/") for path in paths)
    return {(each[0], each[1]) for each in parts if len(each) > 2 and each[0] in FAMILIES}


def _is_of_a_family(op: Op, producers: Sequence[str]) -> bool:
    """An adopted FlyDSL op goes by FlyDSL's switch too."""
    is_by_its_place = any(FAMILIES[family].name in producers for family, _ in _places(op))
    return is_by_its_place and op.producer.name not in producers


def _exports(workspace: Workspace, shipped: Selection) -> dict[str, list[str]]:
    exports: dict[str, list[str]] = {
        f"HIPKERNELPROVIDER_{family.upper()}_ARCHS": [] for family in FAMILIES
    }
    for op in workspace.ops.values():
        arches = [
            arch
            for arch, folders in shipped.shards.items()
            if any(each.op_path == op.path for each in folders)
        ]
        for family, name in _places(op):
            of_the_family = f"HIPKERNELPROVIDER_{family.upper()}_ARCHS"
            for variable in (of_the_family, f"{of_the_family}_{name}"):
                exports[variable] = sorted({*exports.get(variable, ()), *arches})
    return exports


def _files_of(workspace: Workspace, state: FolderState) -> Iterator[str]:
    """Those whose change can make a folder stale."""
    yield from state.folder.records
    op = workspace.ops[state.folder.op_path]
    yield from op.other_files
    if isinstance(op.form, Authored):  # a new file changes its folder
        yield from (
            folder
            for path in op.shipped_files
            for folder in parents(path)
            if folder.startswith(op.form.folder)
        )
    if state.lock:
        yield from (
            each.path for each in state.lock.inputs if each.kind in (Kind.FILE, Kind.LISTING)
        )
