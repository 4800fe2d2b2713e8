"""Check the rows of prebuilt objects against the objects that the op's locks record.

These rows give each object its metadata, priority and symbol. They come from op.yaml, from a
table, or from authored descriptors.
"""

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
    """Yield findings for rows that do not match a folder's objects, or changed since the lock."""
    yield from check_rows_match_objects(workspace, op, folder, lock)
    if op.has_source:
        return
    changed = [built.file for built in lock.objects.values() if _has_changed(op, folder, built)]
    if changed:
        attributes = op.attributes.of(folder.target, changed[0])
        place = attributes.place if attributes else op.file
        others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        message = (
            f"the metadata, priority or symbol of {changed[0]}{others} changed, "
            f"so {folder.path} is stale"
        )
        yield Finding(Code.STALE_ROW, place, message, regenerate(folder))


def _has_changed(op: Op, folder: Folder, built: BuiltObject) -> bool:
    """Return whether an object's row gives it other attributes than its lock entry has."""
    attributes = op.attributes.of(folder.target, built.file)
    if attributes is None:
        return built.priority != 0 or built.row != {"file": built.file}
    expected = with_attributes(built, attributes)
    return expected != built or canonical(expected.row) != canonical(built.row)


def check_rows_match_objects(
    workspace: Workspace, op: Op, folder: Folder, lock: Lock
) -> Iterator[Finding]:
    """Yield a finding for each object without a correct row, and each row without an object.

    A regeneration cannot fix any of these.
    """
    if not op.attributes.rows:
        return
    for built in lock.objects.values():
        if finding := _check_object_row(op, folder, lock, built):
            yield finding
    yield from _check_rows_have_objects(workspace, op, folder)


def _check_object_row(op: Op, folder: Folder, lock: Lock, built: BuiltObject) -> Finding | None:
    """Return a finding if an object has no row, or its row has a wrong symbol or metadata."""
    attributes = op.attributes.of(folder.target, built.file)
    path = f"{folder.path}/{built.file}"
    if attributes is None:
        if isinstance(op.form, Authored):
            message = "is named by no descriptor, so it is kept but not shipped"
            advice = Advice("add its kernel to a pack, or adopt the op without it")
            return warning(Code.NOT_SHIPPED, path, message, advice)
        advice = Advice(f"add a row for it to {op.file} or its table")
        return Finding(Code.STALE_ROW, path, "has no row", advice)

    symbols = [kernel.symbol for kernel in built.kernels]
    if attributes.symbol and attributes.symbol not in symbols:
        message = f"{built.file} has no kernel {attributes.symbol}, only {symbols[0]}"
        return Finding(Code.STALE_ROW, attributes.place, message, Advice("correct that symbol"))

    if not lock.has_source_of(built):
        return None
    if field := _find_conflicting_field(attributes.metadata, built.spec):
        message = (
            f"gives {built.file} the {field} {attributes.metadata[field]!r}, "
            f"but it was built for {built.spec[field]!r}"
        )
        advice = Advice("correct that metadata, or the object's row")
        return Finding(Code.STALE_ROW, attributes.place, message, advice)
    return None


def _find_conflicting_field(metadata: Json, spec: Json) -> str | None:
    """Return the first field that has different numbers in the metadata and the spec, or None.

    Only numbers are compared, because a descriptor may spell a text value differently.
    """
    for name in sorted(metadata.keys() & spec.keys()):
        declared, actual = metadata[name], spec[name] or 0
        are_numbers = isinstance(declared, int | float) and isinstance(actual, int | float)
        if are_numbers and declared != actual:
            return name
    return None


def _check_rows_have_objects(workspace: Workspace, op: Op, folder: Folder) -> Iterator[Finding]:
    """Yield a finding for each row of this folder's target whose object is in none of the op's locks."""
    matched_paths = set()
    targets_without_lock = set()  # their own checks report the missing or unreadable lock
    for target in op.targets:
        files = _list_recorded_files(workspace, Folder(op.path, target))
        if files is None:
            targets_without_lock.add(target)
            continue
        for file in files:
            if matched := op.attributes.of(target, file):
                matched_paths.add(matched.path)
    for row in op.attributes.rows:
        if row.path in matched_paths or folder.target not in row.targets:
            continue
        if targets_without_lock.isdisjoint(row.targets):
            message = f"names {row.path}, which the op does not hold"
            advice = Advice("correct that path, remove its entry, or import or adopt the object")
            yield Finding(Code.STALE_ROW, row.place, message, advice)


def _list_recorded_files(workspace: Workspace, folder: Folder) -> list[str] | None:
    """Return the object files in a folder's lock, or None if the lock is missing or unreadable."""
    with contextlib.suppress(FormatError):
        if lock := workspace.lock(folder):
            return [built.file for built in lock.objects.values()]
    return None
