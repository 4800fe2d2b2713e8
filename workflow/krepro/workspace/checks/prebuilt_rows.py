"""Do an op's rows or authored descriptors name the objects that it holds, as its locks have them?"""

import contextlib
from collections.abc import Iterator

from krepro.common import Json
from krepro.common.digests import canonical
from krepro.errors import FormatError
from krepro.model.attributes import with_attributes
from krepro.model.authored import Authored
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.repairs import Advice, regenerate
from krepro.model.workspace import Workspace


def check_attributes(workspace: Workspace, op: Op, folder: Folder, lock: Lock) -> Iterator[Finding]:
    yield from mismatches(workspace, op, folder, lock)
    if op.has_source:
        return
    changed = [built.file for built in lock.objects.values() if _has_changed(op, folder, built)]
    if changed:
        attributes = op.attributes.of(folder.target, changed[0])
        others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        message = (
            f"the metadata, priority or symbol of {changed[0]}{others} changed, "
            f"so {folder.path} is stale"
        )
        yield Finding(
            Code.STALE_ROW, attributes.place if attributes else op.file, message, regenerate(folder)
        )


def _has_changed(op: Op, folder: Folder, built: BuiltObject) -> bool:
    attributes = op.attributes.of(folder.target, built.file)
    if attributes is None:
        return built.priority != 0 or built.row != {"file": built.file}
    expected = with_attributes(built, attributes)
    return expected != built or canonical(expected.row) != canonical(built.row)


def mismatches(workspace: Workspace, op: Op, folder: Folder, lock: Lock) -> Iterator[Finding]:
    """What no regeneration can mend."""
    if not op.attributes.rows:
        return
    for built in lock.objects.values():
        attributes = op.attributes.of(folder.target, built.file)
        path = f"{folder.path}/{built.file}"
        if attributes is None and isinstance(op.form, Authored):
            message = "is named by no descriptor, so it is kept but not shipped"
            yield warning(
                Code.NOT_SHIPPED,
                path,
                message,
                Advice("add its kernel to a pack, or adopt the op without it"),
            )
        elif attributes is None:
            yield Finding(
                Code.STALE_ROW,
                path,
                "has no row",
                Advice(f"add one for it to {op.file} or its table"),
            )
        elif attributes.symbol and all(each.symbol != attributes.symbol for each in built.kernels):
            message = (
                f"{built.file} has no kernel {attributes.symbol}, only {built.kernels[0].symbol}"
            )
            yield Finding(Code.STALE_ROW, attributes.place, message, Advice("correct that symbol"))
        elif lock.has_source_of(built) and (
            field := _untrue_field(attributes.metadata, built.spec)
        ):
            message = (
                f"gives {built.file} the {field} {attributes.metadata[field]!r}, "
                f"but it was built for {built.spec[field]!r}"
            )
            yield Finding(
                Code.STALE_ROW, attributes.place, message, Advice("correct that, or its row")
            )

    held: set[str] = set()
    unknown = set()  # targets whose own checks say that they have no sound lock
    for target in op.targets:
        files = _files_of(workspace, Folder(op.path, target))
        if files is None:
            unknown.add(target)
        else:
            held.update(row.path for file in files if (row := op.attributes.of(target, file)))
    for row in op.attributes.rows:
        if (
            row.path not in held
            and folder.target in row.targets
            and unknown.isdisjoint(row.targets)
        ):
            advice = Advice("correct that path, remove its entry, or bring the object in")
            yield Finding(
                Code.STALE_ROW, row.place, f"names {row.path}, which the op does not hold", advice
            )


def _untrue_field(metadata: Json, spec: Json) -> str | None:
    """Only numbers can be compared: descriptors may spell a text otherwise."""
    for name in sorted(metadata.keys() & spec.keys()):
        values = (metadata[name], spec[name] or 0)
        if all(isinstance(value, int | float) for value in values) and values[0] != values[1]:
            return name
    return None


def _files_of(workspace: Workspace, folder: Folder) -> list[str] | None:
    with contextlib.suppress(FormatError):
        if lock := workspace.lock(folder):
            return [built.file for built in lock.objects.values()]
    return None
