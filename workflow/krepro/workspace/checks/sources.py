"""Are a folder's objects those of today's inputs, rows and toolchain? Git alone can tell."""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from krepro.common.inputs import Change, Event, Gap, files_of
from krepro.model import params
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject, Lock, SkippedRow, recorded_settings
from krepro.model.op import Op
from krepro.model.repairs import Advice, command, regenerate
from krepro.model.workspace import Workspace
from krepro.toolchain.recipes import recipe_for, require_known
from krepro.workspace.changes import changed_fields, changed_inputs, changed_keys, recipe_changes

_ROWS_NAMED = 3
_LINES_TOLD_APART = 10
DOUBT_CODES = (Code.NOT_OBSERVED, Code.OLD_COMPILE)


@dataclass(frozen=True)
class Freshness:
    """Which recorded objects a compile would give again, and why not the others."""

    findings: list[Finding]
    current: dict[str, BuiltObject]
    skipped: dict[str, SkippedRow]  # that the predicate would refuse again


@dataclass(frozen=True)
class _Reason:
    """Why a folder is stale."""

    code: Code
    path: str
    message: str
    spoils: Collection[str]  # the objects that are no longer current for it


@dataclass(frozen=True)
class _RowChange:
    place: str  # where the value is set, which for a table's row may be in op.yaml
    what: str
    needs_a_compile: bool = True


def check_sources(workspace: Workspace, folder: Folder, lock: Lock) -> Freshness:
    op = workspace.ops[folder.op_path]
    require_known(lock.recipe, folder.lock)
    if op.awaits_attaching:
        message = "has a source now, which has not been compared with its adopted objects"
        repair = command("krepro", "attach", op.path)
        return Freshness([Finding(Code.STALE_PIN, op.file, message, repair)], {}, {})
    reasons = [
        *_recipe_reasons(workspace, op, lock),
        *_input_reasons(workspace, lock),
        *_row_reasons(op, lock),
        *_kept_reasons(op, lock),
    ]
    findings = []
    current = lock.trusted
    skipped = {} if lock.is_altered else dict(lock.skipped)
    for reason in reasons:
        message = f"{reason.message}, so {folder.path} is stale"
        findings.append(Finding(reason.code, reason.path, message, regenerate(folder)))
        for name in reason.spoils:
            current.pop(name, None)
            skipped.pop(name, None)
    findings += _pin_warnings(op, folder, lock)
    findings += _kept_warnings(op)
    findings += _doubts(folder, lock, current | skipped)
    return Freshness(findings, current, skipped)


def _recipe_reasons(workspace: Workspace, op: Op, lock: Lock) -> Iterator[_Reason]:
    everything = [*lock.objects, *lock.skipped]
    for change in recipe_changes(lock.recipe, recipe_for(workspace, op)):
        is_the_workspaces = change.toolchain_key not in (
            None,
            *op.toolchain_keys,
            *lock.toolchain_keys,
        )
        file = change.file or (params.FILE if is_the_workspaces else op.file)
        yield _Reason(Code.STALE_PIN, file, change.message, everything)
    if _is_of_another_op(workspace, op, lock):
        yield _Reason(Code.STALE_ROW, op.file, "its lock was made for another op", everything)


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
    has_same_settings = lock.recipe.settings == recorded_settings(op.settings)
    return is_unread and has_same_settings and bool(workspace.read(source))


def _input_reasons(workspace: Workspace, lock: Lock) -> Iterator[_Reason]:
    readers: dict[Change, list[str]] = {}
    for name, built in (lock.objects | lock.skipped).items():
        for change in changed_inputs(workspace, built.inputs, lock):
            readers.setdefault(change, []).append(name)
    for change, names in sorted(readers.items()):
        use = "looked for it" if change.event is Event.APPEARED else "used it"
        message = f"{change.event} since {_one_or_a_count(names)} {use}"
        yield _Reason(Code.STALE_SOURCE, change.path, message, names)


def _row_reasons(op: Op, lock: Lock) -> Iterator[_Reason]:
    instances = {instance.name: instance for instance in op.instances_for(lock.target)}
    by_change: dict[_RowChange, list[str]] = {}
    for name, instance in instances.items():
        if change := _row_change(op, instance, lock):
            by_change.setdefault(change, []).append(name)
    for change, names in _with_many_lines_as_one(by_change).items():
        message = f"{change.what}: {_the_first_few(names)}"
        yield _Reason(
            Code.STALE_ROW, change.place, message, names if change.needs_a_compile else ()
        )

    compiled = {name for name, built in lock.objects.items() if not built.is_kept}
    removed = sorted((compiled | lock.skipped.keys()) - instances.keys())
    if removed and op.has_source:
        yield _Reason(Code.STALE_ROW, op.file, f"removed: {_the_first_few(removed)}", removed)
    if lock.contract_sha256 != op.contract_sha256:
        yield _Reason(Code.STALE_ROW, op.file, "its kernels, spills or grid_rule changed", ())


def _with_many_lines_as_one(changes: dict[_RowChange, list[str]]) -> dict[_RowChange, list[str]]:
    """The same change to many lines of a file, such as a table, is told at the first of them."""
    by_file: dict[_RowChange, list[_RowChange]] = {}
    for change in changes:
        by_file.setdefault(replace(change, place=change.place.rpartition(":")[0]), []).append(
            change
        )
    merged = {}
    for alike in by_file.values():
        if len(alike) > _LINES_TOLD_APART:
            merged[alike[0]] = [name for change in alike for name in changes[change]]
        else:
            merged |= {change: changes[change] for change in alike}
    return merged


def _row_change(op: Op, instance: Instance, lock: Lock) -> _RowChange | None:
    if skipped := lock.skipped.get(instance.name):
        if not op.skips_refused_rows:
            return _RowChange(op.file, "no longer skipped")
        fields = changed_keys(skipped.row, instance.as_written)
    elif (built := lock.objects.get(instance.name)) and not built.is_kept:
        fields = changed_fields(instance, built)
        if not fields and built.priority != instance.priority:
            place = instance.places.get("priority", instance.place)
            return _RowChange(place, "changed priority", needs_a_compile=False)
    else:
        return _RowChange(instance.place, "added")
    if not fields:
        return None
    place = instance.places.get(min(fields), instance.place)
    return _RowChange(place, f"changed {', '.join(sorted(fields))}")


def _kept_reasons(op: Op, lock: Lock) -> Iterator[_Reason]:
    recorded = {built.file: built.sha256 for built in lock.objects.values() if built.is_kept}
    if files := sorted(changed_keys(recorded, op.kept_in(lock.target))):
        names = [name for name, built in lock.objects.items() if built.file in files]
        yield _Reason(Code.STALE_ROW, op.file, f"`kept` changed for {_the_first_few(files)}", names)


def _kept_warnings(op: Op) -> Iterator[Finding]:
    if op.kept:
        message = (
            f"keeps {len(op.kept)} of its adopted objects, which its source does not give "
            "and no change to it reaches"
        )
        advice = Advice(f"`{command('krepro', 'attach', op.path)}` compares them again")
        yield warning(Code.NO_SOURCE, op.path, message, advice)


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


def _doubts(
    folder: Folder, lock: Lock, current: Mapping[str, BuiltObject | SkippedRow]
) -> Iterator[Finding]:
    """Warn of objects that a cold build might not give, although no recorded input has changed."""
    unobserved = [name for name, each in current.items() if each.gap is Gap.UNOBSERVED]
    old = [
        name
        for name, each in current.items()
        if isinstance(each, BuiltObject) and each.quirks and each.gap is not Gap.UNOBSERVED
    ]
    if unobserved:
        message = (
            f"{_one_or_a_count(unobserved)} came from a compile that was not observed, "
            "and may have inputs that the lock does not list"
        )
        advice = Advice("`snakemake regen` mends that, on a system that allows observing")
        yield warning(Code.NOT_OBSERVED, folder.lock, message, advice)
    if old:
        message = (
            f"{_one_or_a_count(old)} came from krepro 0.1.0, which could keep an object "
            "that a cold build does not give"
        )
        advice = Advice("run `snakemake regen` once, on a machine with the toolchain")
        yield warning(Code.OLD_COMPILE, folder.lock, message, advice)


def _one_or_a_count(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} objects"


def _the_first_few(names: list[str]) -> str:
    named = ", ".join(names[:_ROWS_NAMED])
    if len(names) > _ROWS_NAMED:
        return f"{named} and {len(names) - _ROWS_NAMED} more"
    return named
