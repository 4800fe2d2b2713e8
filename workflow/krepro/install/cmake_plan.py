"""Work out what the CMake module needs to know at configure time, without changing anything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from krepro.producers import PRODUCERS, PRODUCERS_BY_FOLDER
from krepro.shards.checks import upstream_reader
from krepro.workspace.absent_data import explain_absent_data
from krepro.workspace.checks.tuning import check_tuning
from krepro.workspace.folder_state import FolderState, findings_for_shipping, inspect_folder
from krepro.workspace.selection import Selection, select


@dataclass(frozen=True)
class Configuration:
    """What CMake can pack and what it cannot. The fields become the keys of `krepro cmake plan`."""

    flags: list[str]  # for `pack` and `check-shards`
    shards: list[str]
    missing: list[Finding]  # folders whose objects have not been pulled, and are left out
    stale: list[Finding]  # errors that will make packing fail
    dormant: list[str]
    depends: list[str]  # the files whose change calls for configuring again
    notes: list[str]
    roots: tuple[str, ...]
    unknown: list[str]  # the GPU targets that krepro does not know
    exports: dict[str, list[str]]  # upstream's variables that list architectures


def configure(
    workspace: Workspace, arches: Sequence[str], disabled: Sequence[str]
) -> Configuration:
    """Return the configuration for CMake's `GPU_TARGETS`, without the disabled producers."""
    notes = upstream_reader.read_settings().notes
    producers = [name for name in PRODUCERS if name not in disabled]
    gpu_targets = split_names(*arches)
    known = [name for name in gpu_targets if processor_of(name) in TARGETS]
    switched_off = [
        folder.path
        for folder in workspace.folders()
        if _is_disabled_by_family(workspace.ops[folder.op_path], disabled)
    ]
    filters = Filters(arches=tuple(known), producers=tuple(producers), without=tuple(switched_off))
    # `select` would take an empty list of producers or architectures to mean all of them.
    selects_nothing = not producers or (gpu_targets and not known)
    wanted = Selection({}, []) if selects_nothing else select(workspace, filters)

    missing = []
    stale = []
    without_data = []
    depends = {params.FILE, *(op.file for op in workspace.ops.values())}
    for folder in wanted.folders:
        state = inspect_folder(workspace, folder)
        # Only absent data is left out. Data that is damaged or of another revision is an error.
        not_pulled = [each for each in state.data.findings if each.code is Code.DATA_NOT_PULLED]
        if not_pulled:
            without_data.append(folder.path)
        missing += not_pulled
        errors = errors_in(findings_for_shipping(state))
        stale += [finding for finding in errors if finding not in not_pulled]
        stale += errors_in(check_tuning(workspace, folder, state.lock))
        depends.update(_list_dependencies(workspace, state))
    # One call takes both lists, so that a server gets only one deadline.
    explained = explain_absent_data(workspace, [*missing, *stale])
    missing, stale = explained[: len(missing)], explained[len(missing) :]
    shipped = wanted
    if without_data:
        shipped = select(workspace, replace(filters, without=(*switched_off, *without_data)))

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
        unknown=[name for name in gpu_targets if name not in known],
        exports=_exported_variables(workspace, shipped),
    )


def _family_folders(op: Op) -> set[tuple[str, str]]:
    """Return the folders that an op ships in below a family's, such as `("FlyDSL", "rmsnorm")`."""
    paths = []
    if isinstance(op.form, Authored):
        paths = [pack.path for pack in op.form.packs]
    elif isinstance(op.form, Derived):
        paths = [f"{op.form.folder}/"]
    folders = set()
    for path in paths:
        parts = path.split("/")
        if len(parts) > 2 and parts[0] in PRODUCERS_BY_FOLDER:
            folders.add((parts[0], parts[1]))
    return folders


def _is_disabled_by_family(op: Op, disabled: Sequence[str]) -> bool:
    """Return whether an op's own producer is on, but it ships in a disabled producer's folder.

    For example, an adopted op under `FlyDSL/` also obeys FlyDSL's switch.
    """
    if op.producer.name in disabled:
        return False
    return any(PRODUCERS_BY_FOLDER[family].name in disabled for family, _ in _family_folders(op))


def _exported_variables(workspace: Workspace, shipped: Selection) -> dict[str, list[str]]:
    """Return upstream's CMake variable for each family and op, with the architectures that ship."""
    exports: dict[str, list[str]] = {_arches_variable(family): [] for family in PRODUCERS_BY_FOLDER}
    for op in workspace.ops.values():
        arches = []
        for arch, folders in shipped.shards.items():
            if any(folder.op_path == op.path for folder in folders):
                arches.append(arch)
        for family, name in _family_folders(op):
            for variable in (_arches_variable(family), f"{_arches_variable(family)}_{name}"):
                exports[variable] = sorted({*exports.get(variable, ()), *arches})
    return exports


def _arches_variable(family: str) -> str:
    return f"HIPKERNELPROVIDER_{family.upper()}_ARCHS"


def _list_dependencies(workspace: Workspace, state: FolderState) -> list[str]:
    """Return the files and directories whose change can make a folder stale."""
    op = workspace.ops[state.folder.op_path]
    paths = [*state.folder.records, *op.other_files]
    if isinstance(op.form, Authored):
        # A new descriptor shows only as a change to its directory.
        for path in op.shipped_files:
            paths += [parent for parent in parents(path) if parent.startswith(op.form.folder)]
    if state.lock:
        paths += [each.path for each in state.lock.inputs if each.kind in (Kind.FILE, Kind.LISTING)]
    return paths
