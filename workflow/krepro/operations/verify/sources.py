"""Are a folder's objects those of today's sources, rows and pins? Git alone can tell."""

from collections.abc import Iterator
from dataclasses import dataclass

from krepro.formats.json_text import Json
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.op import Op
from krepro.model.record import BuiltObject, Inputs, Recipe, Record, merged_inputs
from krepro.model.workspace import Workspace
from krepro.producers import recipe_for, require_known
from krepro.worker.protocol import canonical

_ROWS_NAMED = 3


@dataclass(frozen=True)
class Freshness:
    findings: list[Finding]
    current: dict[str, BuiltObject]  # the recorded objects that a compile would give again


def changed_inputs(workspace: Workspace, inputs: Inputs) -> list[str]:
    return [path for path, digest in inputs.items() if workspace.source_digest(path) != digest]


def check_sources(workspace: Workspace, folder: Folder, record: Record) -> Freshness:
    op = workspace.ops[folder.op_path]
    require_known(record.recipe, folder.lock)

    def stale(code: str, path: str, message: str) -> Finding:
        return Finding(code, path, f"{message}, so {folder.path} is stale", folder.regen_command)

    findings = [
        stale("stale-pin", path or op.file, message)
        for path, message in recipe_changes(record.recipe, recipe_for(workspace, op))
    ]
    current = {} if findings else dict(record.objects)
    recorded = merged_inputs(record.objects)
    for path in changed_inputs(workspace, recorded):
        readers = [name for name, built in record.objects.items() if path in built.inputs]
        event = "changed" if workspace.source_digest(path) else "was deleted"
        event = event if recorded[path] else "appeared"
        findings.append(stale("stale-source", path, f"{event} since {_count(readers)} used it"))
        for name in readers:
            current.pop(name, None)

    instances = {instance.name: instance for instance in op.instances_for(folder.target)}
    changes: dict[tuple[str, str], list[str]] = {}
    for name, instance in instances.items():
        built = record.objects.get(name)
        if change := _row_change(instance, built):
            changes.setdefault((instance.place, change), []).append(name)
            if built and canonical(built.spec) != canonical(instance.spec):
                current.pop(name, None)
    for name in sorted(record.objects.keys() - instances.keys()) if op.has_source else ():
        changes.setdefault((op.file, "removed"), []).append(name)
        current.pop(name, None)
    findings += [
        stale("stale-row", place, f"{change}: {_some(names)}")
        for (place, change), names in changes.items()
    ]
    if (record.op, record.declarations_sha256) != (op.name, op.declarations_sha256):
        findings.append(
            stale("stale-row", op.file, "its name, kernels, spills or grid_rule changed")
        )
    return Freshness([*findings, *_pin_notes(op, folder, record)], current)


def _pin_notes(op: Op, folder: Folder, record: Record) -> Iterator[Finding]:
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
    if canonical(built.spec) != canonical(instance.spec):
        return f"changed {', '.join(sorted(changed_keys(built.spec, instance.spec)))}"
    return "changed priority" if built.priority != instance.priority else None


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
