"""Check that a folder's objects were built from the current inputs, rows and toolchain.

The check compares the lock with the working tree, and does not need the objects themselves.
"""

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
from krepro.toolchain.recipes import recipe_for, require_known_recipe
from krepro.workspace.changes import changed_fields, changed_inputs, changed_keys, recipe_changes

_MAX_NAMES_IN_MESSAGE = 3
_MAX_SEPARATE_LINES = 10
DOUBT_CODES = (Code.NOT_OBSERVED, Code.OLD_COMPILE)


@dataclass(frozen=True)
class Freshness:
    """The recorded objects and skipped rows that are current, with findings about the others."""

    findings: list[Finding]
    current: dict[str, BuiltObject]  # objects that a compile would give again
    skipped: dict[str, SkippedRow]  # rows that the predicate would refuse again


@dataclass(frozen=True)
class _Reason:
    """One reason why a folder is stale."""

    code: Code
    path: str
    message: str
    stale_names: Collection[str]  # the objects and skipped rows that it makes stale


@dataclass(frozen=True)
class _RowChange:
    """A difference between a row and its lock entry."""

    place: str  # where the value is set, which may be op.yaml even for a row of a table
    description: str
    needs_compile: bool = True


def check_sources(workspace: Workspace, folder: Folder, lock: Lock) -> Freshness:
    """Compare a lock with its op's current recipe, inputs and rows, and return what is current."""
    op = workspace.ops[folder.op_path]
    require_known_recipe(lock.recipe, folder.lock)
    if op.needs_attach:
        message = "has a source now, which has not been compared with its adopted objects"
        repair = command("krepro", "attach", op.path)
        return Freshness([Finding(Code.STALE_PIN, op.file, message, repair)], {}, {})
    reasons = [
        *_compare_recipe(workspace, op, lock),
        *_compare_inputs(workspace, lock),
        *_compare_rows(op, lock),
        *_compare_kept_objects(op, lock),
    ]
    findings = []
    current = lock.trusted
    skipped = {} if lock.is_altered else dict(lock.skipped)
    for reason in reasons:
        message = f"{reason.message}, so {folder.path} is stale"
        findings.append(Finding(reason.code, reason.path, message, regenerate(folder)))
        for name in reason.stale_names:
            current.pop(name, None)
            skipped.pop(name, None)
    findings += _warn_of_pins(op, folder, lock)
    findings += _warn_of_kept_objects(op)
    findings += _warn_of_doubts(folder, current | skipped)
    return Freshness(findings, current, skipped)


def _compare_recipe(workspace: Workspace, op: Op, lock: Lock) -> Iterator[_Reason]:
    """Yield the reasons that make every object stale: a changed recipe, or another op's lock."""
    all_names = [*lock.objects, *lock.skipped]
    keys_in_op_file = {*op.toolchain_keys, *lock.toolchain_keys}
    for change in recipe_changes(lock.recipe, recipe_for(workspace, op)):
        if change.file:
            file = change.file
        elif change.toolchain_key is None or change.toolchain_key in keys_in_op_file:
            file = op.file
        else:
            file = params.FILE
        yield _Reason(Code.STALE_PIN, file, change.message, all_names)
    if _belongs_to_another_op(workspace, op, lock):
        yield _Reason(Code.STALE_ROW, op.file, "its lock was made for another op", all_names)


def _belongs_to_another_op(workspace: Workspace, op: Op, lock: Lock) -> bool:
    """Return whether a lock was written for another op, as after an op is copied or moved."""
    if lock.op != op.name:
        return True
    if lock.op_path is not None:
        return lock.op_path != op.path
    if not op.has_source:
        return False
    # krepro 0.1.0 recorded no op path. In a copied op's lock, it updated the op's name but kept
    # the original's inputs, so such a lock lacks the op's own source file.
    source = posixpath.normpath(f"{op.path}/{op.settings['source']}")
    lacks_source = any(source not in files_of(built.inputs) for built in lock.objects.values())
    has_same_settings = lock.recipe.settings == recorded_settings(op.settings)
    return lacks_source and has_same_settings and bool(workspace.read(source))


def _compare_inputs(workspace: Workspace, lock: Lock) -> Iterator[_Reason]:
    """Yield one reason for each changed input, naming the objects that depend on it."""
    dependents: dict[Change, list[str]] = {}
    for name, entry in (lock.objects | lock.skipped).items():
        for change in changed_inputs(workspace, entry.inputs, lock):
            dependents.setdefault(change, []).append(name)
    for change, names in sorted(dependents.items()):
        use = "looked for it" if change.event is Event.APPEARED else "used it"
        message = f"{change.event} since {_format_name_or_count(names)} {use}"
        yield _Reason(Code.STALE_SOURCE, change.path, message, names)


def _compare_rows(op: Op, lock: Lock) -> Iterator[_Reason]:
    """Yield the reasons for added, changed and removed rows, and for a changed contract."""
    instances = {instance.name: instance for instance in op.instances_for(lock.target)}
    names_by_change: dict[_RowChange, list[str]] = {}
    for name, instance in instances.items():
        if change := _compare_row(op, instance, lock):
            names_by_change.setdefault(change, []).append(name)
    for change, names in _merge_repeated_changes(names_by_change).items():
        message = f"{change.description}: {_format_names(names)}"
        stale_names = names if change.needs_compile else []
        yield _Reason(Code.STALE_ROW, change.place, message, stale_names)

    compiled = {name for name, built in lock.objects.items() if not built.is_kept}
    removed = sorted((compiled | lock.skipped.keys()) - instances.keys())
    if removed and op.has_source:
        yield _Reason(Code.STALE_ROW, op.file, f"removed: {_format_names(removed)}", removed)
    if lock.contract_sha256 != op.contract_sha256:
        yield _Reason(Code.STALE_ROW, op.file, "its kernels, spills or grid_rule changed", ())


def _compare_row(op: Op, instance: Instance, lock: Lock) -> _RowChange | None:
    """Return how a row differs from its lock entry, or None if it does not."""
    skipped = lock.skipped.get(instance.name)
    built = lock.objects.get(instance.name)
    if skipped:
        if not op.skips_refused_rows:
            return _RowChange(op.file, "no longer skipped")
        fields = changed_keys(skipped.row, instance.as_written)
    elif built and not built.is_kept:
        fields = changed_fields(instance, built)
        if not fields and built.priority != instance.priority:
            place = instance.places.get("priority", instance.place)
            return _RowChange(place, "changed priority", needs_compile=False)
    else:
        return _RowChange(instance.place, "added")
    if not fields:
        return None
    place = instance.places.get(min(fields), instance.place)
    return _RowChange(place, f"changed {', '.join(sorted(fields))}")


def _merge_repeated_changes(
    names_by_change: dict[_RowChange, list[str]],
) -> dict[_RowChange, list[str]]:
    """Merge a change that many lines of one file share into a single change at the first line.

    This keeps an edit of a large table from giving one finding for each line.
    """
    groups: dict[_RowChange, list[_RowChange]] = {}
    for change in names_by_change:
        without_line = replace(change, place=change.place.rpartition(":")[0])
        groups.setdefault(without_line, []).append(change)
    merged: dict[_RowChange, list[str]] = {}
    for group in groups.values():
        for change in group:
            reported = group[0] if len(group) > _MAX_SEPARATE_LINES else change
            merged.setdefault(reported, []).extend(names_by_change[change])
    return merged


def _compare_kept_objects(op: Op, lock: Lock) -> Iterator[_Reason]:
    """Yield a reason if `kept` in op.yaml differs from the kept objects in the lock."""
    recorded = {built.file: built.sha256 for built in lock.objects.values() if built.is_kept}
    if files := changed_keys(recorded, op.kept_in(lock.target)):
        names = [name for name, built in lock.objects.items() if built.file in files]
        message = f"`kept` changed for {_format_names(sorted(files))}"
        yield _Reason(Code.STALE_ROW, op.file, message, names)


def _warn_of_kept_objects(op: Op) -> Iterator[Finding]:
    if op.kept:
        message = (
            f"keeps {len(op.kept)} of its adopted objects, which its source does not reproduce; "
            "changes to the source do not affect them"
        )
        advice = Advice(f"`{command('krepro', 'attach', op.path)}` compares them again")
        yield warning(Code.NO_SOURCE, op.path, message, advice)


def _warn_of_pins(op: Op, folder: Folder, lock: Lock) -> Iterator[Finding]:
    """Yield a warning for each pin of a folder, saying whether the pin holds or has lapsed."""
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
            message = f"is no longer the pinned object; its SHA-256 is now {built.sha256}"
            advice = Advice(f"update or remove the pin at {pin.place}")
            yield warning(Code.PIN_LAPSED, path, message, advice)


def _warn_of_doubts(
    folder: Folder, current: Mapping[str, BuiltObject | SkippedRow]
) -> Iterator[Finding]:
    """Yield warnings for objects that might be stale although no recorded input has changed."""
    unobserved = []
    from_old_release = []
    for name, entry in current.items():
        if entry.gap is Gap.UNOBSERVED:
            unobserved.append(name)
        elif isinstance(entry, BuiltObject) and entry.quirks:
            from_old_release.append(name)
    if unobserved:
        message = (
            f"{_format_name_or_count(unobserved)} came from a compile that was not observed, "
            "and may have inputs that the lock does not list"
        )
        advice = Advice("run `snakemake regen` on a system that allows observing")
        yield warning(Code.NOT_OBSERVED, folder.lock, message, advice)
    if from_old_release:
        message = (
            f"{_format_name_or_count(from_old_release)} came from krepro 0.1.0, which could keep "
            "an object that a build from scratch does not give"
        )
        advice = Advice("run `snakemake regen` once, on a machine with the toolchain")
        yield warning(Code.OLD_COMPILE, folder.lock, message, advice)


def _format_name_or_count(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} objects"


def _format_names(names: list[str]) -> str:
    """Return the first few names, followed by the number of the others."""
    listed = ", ".join(names[:_MAX_NAMES_IN_MESSAGE])
    if len(names) > _MAX_NAMES_IN_MESSAGE:
        return f"{listed} and {len(names) - _MAX_NAMES_IN_MESSAGE} more"
    return listed
