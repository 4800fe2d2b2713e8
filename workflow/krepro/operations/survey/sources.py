"""Are a folder's objects those of today's inputs, rows and toolchain? Git alone can tell."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from krepro.common.inputs import Change, Event, Gap, files_of
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.repairs import Advice, regenerate
from krepro.model.workspace import Workspace
from krepro.operations.survey.changes import changed_fields, changed_inputs, recipe_changes
from krepro.toolchain.recipes import recipe_for, require_known

_ROWS_NAMED = 3


@dataclass(frozen=True)
class _GapWarning:
    code: Code
    cause: str
    advice: str


_GAPS = {
    Gap.UNOBSERVED: _GapWarning(
        Code.NOT_OBSERVED,
        "came from a compile that was not observed",
        "`snakemake regen` mends that, on a system that allows observing",
    ),
    Gap.OUTSIDE: _GapWarning(
        Code.OUTSIDE_INPUT,
        "read a file from outside the workspace",
        "move that file in, or name its folder under import_path or include_path",
    ),
    Gap.CREATED: _GapWarning(
        Code.CREATED_INPUT,
        "made a file that the next compile will find",
        "run `snakemake regen` again",
    ),
}
GAP_CODES = tuple(each.code for each in _GAPS.values())


@dataclass(frozen=True)
class Freshness:
    """Which recorded objects a compile would give again, and why not the others."""

    findings: list[Finding]
    current: dict[str, BuiltObject]


@dataclass(frozen=True)
class _Reason:
    """Why a folder is stale."""

    code: Code
    path: str
    message: str
    spoils: Collection[str]  # the objects that are no longer current for it


def check_sources(workspace: Workspace, folder: Folder, lock: Lock) -> Freshness:
    op = workspace.ops[folder.op_path]
    require_known(lock.recipe, folder.lock)
    reasons = [
        *_recipe_reasons(workspace, op, lock),
        *_input_reasons(workspace, lock),
        *_row_reasons(op, lock),
    ]
    findings = []
    current = lock.trusted
    for reason in reasons:
        message = f"{reason.message}, so {folder.path} is stale"
        findings.append(Finding(reason.code, reason.path, message, regenerate(folder)))
        for name in reason.spoils:
            current.pop(name, None)
    findings += _pin_warnings(op, folder, lock)
    findings += _gap_warnings(folder, lock, current)
    return Freshness(findings, current)


def _recipe_reasons(workspace: Workspace, op: Op, lock: Lock) -> Iterator[_Reason]:
    for change in recipe_changes(lock.recipe, recipe_for(workspace, op)):
        yield _Reason(Code.STALE_PIN, change.file or op.file, change.message, lock.objects)
    if _is_of_another_op(workspace, op, lock):
        yield _Reason(Code.STALE_ROW, op.file, "its lock was made for another op", lock.objects)


def _is_of_another_op(workspace: Workspace, op: Op, lock: Lock) -> bool:
    if lock.op != op.name:
        return True
    if lock.op_path is not None:
        return lock.op_path != op.path
    if not op.has_source:
        return False
    # The first release renamed the lock of a copied op, and kept the original's inputs in it.
    source = posixpath.normpath(f"{op.path}/{op.settings['source']}")
    is_unread = any(source not in files_of(built.inputs) for built in lock.objects.values())
    return is_unread and lock.recipe.settings == op.settings and bool(workspace.read(source))


def _input_reasons(workspace: Workspace, lock: Lock) -> Iterator[_Reason]:
    readers: dict[Change, list[str]] = {}
    for name, built in lock.objects.items():
        for change in changed_inputs(workspace, built.inputs, lock.version):
            readers.setdefault(change, []).append(name)
    for change, names in sorted(readers.items()):
        use = "looked for it" if change.event is Event.APPEARED else "used it"
        message = f"{change.event} since {_one_or_a_count(names)} {use}"
        yield _Reason(Code.STALE_SOURCE, change.path, message, names)


def _row_reasons(op: Op, lock: Lock) -> Iterator[_Reason]:
    instances = {instance.name: instance for instance in op.instances_for(lock.target)}
    by_change: dict[tuple[str, str], list[str]] = {}  # by the row's place, and what happened to it
    for name, instance in instances.items():
        if change := _row_change(instance, lock.objects.get(name)):
            by_change.setdefault((instance.place, change), []).append(name)
    for (place, change), names in by_change.items():
        # A new priority needs no compile.
        recorded = (name for name in names if name in lock.objects)
        spoilt = [name for name in recorded if changed_fields(instances[name], lock.objects[name])]
        yield _Reason(Code.STALE_ROW, place, f"{change}: {_the_first_few(names)}", spoilt)

    removed = sorted(lock.objects.keys() - instances.keys())
    if removed and op.has_source:
        yield _Reason(Code.STALE_ROW, op.file, f"removed: {_the_first_few(removed)}", removed)
    if lock.contract_sha256 != op.contract_sha256:
        yield _Reason(Code.STALE_ROW, op.file, "its kernels, spills or grid_rule changed", ())


def _row_change(instance: Instance, built: BuiltObject | None) -> str | None:
    if built is None:
        return "added"
    if fields := changed_fields(instance, built):
        return f"changed {', '.join(sorted(fields))}"
    if built.priority != instance.priority:
        return "changed priority"
    return None


def _pin_warnings(op: Op, folder: Folder, lock: Lock) -> Iterator[Finding]:
    for (target, name), pin in op.pins.items():
        built = lock.objects.get(name)
        if target != folder.target or built is None:
            continue
        path = f"{folder.path}/{built.file}"
        if built.sha256 == pin.sha256:
            message = f"is pinned as not reproducible: {pin.reason}"
            advice = Advice(f"unpin it at {pin.place} once it is")
            yield warning(Code.NOT_REPRODUCIBLE, path, message, advice)
        else:
            message = f"is no longer the pinned object, but {built.sha256}"
            advice = Advice(f"move or remove the pin at {pin.place}")
            yield warning(Code.PIN_LAPSED, path, message, advice)


def _gap_warnings(folder: Folder, lock: Lock, current: dict[str, BuiltObject]) -> Iterator[Finding]:
    for gap, told in _GAPS.items():
        names = [name for name, built in current.items() if built.gap is gap]
        if not names:
            continue
        advice = told.advice
        if lock.version == 1:
            advice = "`snakemake regen` upgrades its version 1 lock, and changes no object"
        message = f"{_one_or_a_count(names)} {told.cause}, and may have inputs that the lock does not list"
        yield warning(told.code, folder.lock, message, Advice(advice))


def _one_or_a_count(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} objects"


def _the_first_few(names: list[str]) -> str:
    named = ", ".join(names[:_ROWS_NAMED])
    if len(names) > _ROWS_NAMED:
        return f"{named} and {len(names) - _ROWS_NAMED} more"
    return named
