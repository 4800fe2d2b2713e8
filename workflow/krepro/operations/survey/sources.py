"""Are a folder's objects those of today's sources, rows and pins? Git alone can tell."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.cells import is_ambiguous_number
from krepro.common.digests import canonical
from krepro.common.inputs import Change, Event, Gap, Inputs, files_of
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.lock import VERSION, BuiltObject, Lock, Recipe
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.producers import recipe_for, require_known

_ROWS_NAMED = 3
_GAPS = {  # the finding's code, its cause and its advice
    Gap.UNOBSERVED: (
        "not-observed",
        "came from a compile that was not observed",
        "`snakemake regen` mends that, on a system that allows observing",
    ),
    Gap.OUTSIDE: (
        "outside-input",
        "read a file from outside the workspace",
        "move that file in, or name its folder under import_path or include_path",
    ),
    Gap.CREATED: (
        "created-input",
        "made a file that the next compile will find",
        "run `snakemake regen` again",
    ),
}
GAP_CODES = tuple(code for code, _, _ in _GAPS.values())


@dataclass(frozen=True)
class Freshness:
    findings: list[Finding]
    current: dict[str, BuiltObject]  # the recorded objects that a compile would give again


def changed_inputs(workspace: Workspace, inputs: Inputs, version: int = VERSION) -> list[Change]:
    """A version 1 lock folds more line endings into its digests, and takes a folder for no file."""
    changes = workspace.changes(inputs)
    if version == 1 and changes:
        files = files_of(inputs)
        paths = {each.path for each in inputs}
        changed = {path for path in paths if workspace.source_digest(path) != files.get(path)}
        events = {change.path: change.event for change in changes}
        return [Change(path, events.get(path, Event.CHANGED)) for path in sorted(changed)]
    return changes


def check_sources(workspace: Workspace, folder: Folder, record: Lock) -> Freshness:
    op = workspace.ops[folder.op_path]
    require_known(record.recipe, folder.lock)

    def stale(code: str, path: str, message: str) -> Finding:
        return Finding(code, path, f"{message}, so {folder.path} is stale", folder.regen_command)

    findings = [
        stale("stale-pin", path or op.file, message)
        for path, message in recipe_changes(record.recipe, recipe_for(workspace, op))
    ]
    if _is_of_another_op(workspace, op, record):
        findings.append(stale("stale-row", op.file, "its lock was made for another op"))
    current = {} if findings else record.trusted

    readers: dict[Change, list[str]] = {}
    for name, built in record.objects.items():
        for change in changed_inputs(workspace, built.inputs, record.version):
            readers.setdefault(change, []).append(name)
            current.pop(name, None)
    for (path, event), names in sorted(readers.items()):
        use = "looked for it" if event is Event.APPEARED else "used it"
        findings.append(stale("stale-source", path, f"{event} since {_count(names)} {use}"))

    instances = {instance.name: instance for instance in op.instances_for(folder.target)}
    changes: dict[tuple[str, str], list[str]] = {}
    for name, instance in instances.items():
        recorded = record.objects.get(name)
        if row_change := _row_change(instance, recorded):
            changes.setdefault((instance.place, row_change), []).append(name)
            if recorded and changed_fields(instance, recorded):
                current.pop(name, None)
    for name in sorted(record.objects.keys() - instances.keys()) if op.has_source else ():
        changes.setdefault((op.file, "removed"), []).append(name)
        current.pop(name, None)
    findings += [
        stale("stale-row", place, f"{row_change}: {_some(names)}")
        for (place, row_change), names in changes.items()
    ]
    if record.declarations_sha256 != op.declarations_sha256:
        findings.append(stale("stale-row", op.file, "its kernels, spills or grid_rule changed"))
    notes = [*_pin_notes(op, folder, record), *_gap_notes(folder, record, current)]
    return Freshness([*findings, *notes], current)


def _is_of_another_op(workspace: Workspace, op: Op, record: Lock) -> bool:
    if record.op_path is not None:
        return (record.op_path, record.op) != (op.path, op.name)
    if record.op != op.name or not op.has_source:
        return record.op != op.name
    # The first release renamed the lock of a copied op, and kept the original's inputs in it.
    source = posixpath.normpath(f"{op.path}/{op.settings['source']}")
    is_unread = any(source not in files_of(built.inputs) for built in record.objects.values())
    return is_unread and record.recipe.settings == op.settings and bool(workspace.read(source))


def _gap_notes(folder: Folder, record: Lock, current: dict[str, BuiltObject]) -> Iterator[Finding]:
    for gap in Gap:
        names = [name for name, built in current.items() if built.gap is gap]
        if not names:
            continue
        code, cause, advice = _GAPS[gap]
        if record.version == 1:
            advice = "`snakemake regen` upgrades its version 1 lock, and changes no object"
        message = f"{_count(names)} {cause}, and may have inputs that the lock does not list"
        yield Finding(code, folder.lock, message, advice, "warning")


def _pin_notes(op: Op, folder: Folder, record: Lock) -> Iterator[Finding]:
    for (target, name), pin in op.pinned.items():
        if target == folder.target and (built := record.objects.get(name)):
            path = f"{folder.path}/{built.file}"
            if built.sha256 == pin.sha256:
                message = f"is pinned as not reproducible: {pin.reason}"
                yield Finding(
                    "not-reproducible",
                    path,
                    message,
                    f"unpin it at {pin.place} once it is",
                    "warning",
                )
            else:
                message = f"is no longer the pinned object, but {built.sha256}"
                yield Finding(
                    "pin-lapsed", path, message, f"move or remove the pin at {pin.place}", "warning"
                )


def recipe_changes(old: Recipe, new: Recipe) -> Iterator[tuple[str | None, str]]:
    if (old.producer, old.version) != (new.producer, new.version):
        yield (
            None,
            f"the recipe went from {old.producer} {old.version} to {new.producer} {new.version}",
        )
    pins = changed_keys(old.toolchain, new.toolchain)
    if pins & {"lock", "sha256", "packages"}:
        yield new.toolchain.get("lock"), "the toolchain's lock changed"
    for key in sorted(pins - {"lock", "sha256", "packages"}):
        yield "params.yaml", f"toolchain.{key} changed"
    for key in sorted(changed_keys(old.settings, new.settings)):
        yield None, f"`{key}` changed"


def _row_change(instance: Instance, built: BuiltObject | None) -> str | None:
    if built is None:
        return "added"
    if fields := changed_fields(instance, built):
        return f"changed {', '.join(sorted(fields))}"
    return "changed priority" if built.priority != instance.priority else None


def changed_fields(instance: Instance, built: BuiltObject) -> set[str]:
    """A table's cell is recorded as text if its field is text, and else as the value that it spells."""
    as_text = {key: text for key, text in instance.cells.items() if built.spec.get(key) == text}
    now_refused = {
        key
        for key, text in instance.cells.items()
        if type(built.knobs.get(key)) is int and is_ambiguous_number(text)
    }
    row = instance.spec | as_text
    is_same = canonical(built.spec) == canonical(row)
    return now_refused if is_same else now_refused | changed_keys(built.spec, row)


def changed_keys(old: Json, new: Json) -> set[str]:
    # Compared as JSON, since Python takes 1, 1.0 and True for the same value.
    return {
        key
        for key in old.keys() | new.keys()
        if key not in old or key not in new or canonical(old[key]) != canonical(new[key])
    }


def _count(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} objects"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _ROWS_NAMED} more" if len(names) > _ROWS_NAMED else ""
    return ", ".join(names[:_ROWS_NAMED]) + more
