"""Reads and writes `<target>.lock.json`, the file that stores a lock."""

import functools
from dataclasses import asdict, astuple
from typing import Any

from krepro.common import Json, inputs
from krepro.common.inputs import Gap, Inputs
from krepro.common.kernel import Argument, Kernel
from krepro.common.launch import Launch
from krepro.common.quirks import NO_QUIRKS, Quirk, Quirks
from krepro.common.responses import Definition, Definitions
from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text, pointer
from krepro.formats.code_object import RESOURCES
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.formats.sha256sums import DIGEST
from krepro.model import launch_json, old_formats, seals
from krepro.model.lock import VERSION, BuiltObject, Lock, Recipe, SkippedRow
from krepro.model.toolchain import ToolchainIdentity, identity_as_json

_Layout = tuple[Argument, ...]

# These keys hold inputs, both at the top of a lock and in an entry.
_INPUT_KEY_TYPES = {
    "inputs": dict,
    "exact": dict,
    "folders": list,
    "links": dict,
    "exits": dict,
    "listings": dict,
    "imports": dict,
}


def write(lock: Lock) -> bytes:
    """Return the content of a lock's file, with its seals.

    The inputs that all objects share are written once, at the top, and each entry holds the rest.
    """
    compiled = [built for built in lock.objects.values() if not built.is_kept]
    distinct = {built.inputs for built in compiled} | {row.inputs for row in lock.skipped.values()}
    shared = frozenset.intersection(*distinct) if distinct else frozenset()
    layouts: dict[_Layout, int] = {}
    launches: dict[Launch, int] = {}
    entries = {}
    for name, built in sorted(lock.objects.items()):
        entries[name] = _write_entry(built, shared, layouts, launches)
    skipped = {name: _write_skipped_row(row, shared) for name, row in sorted(lock.skipped.items())}
    document = {
        "lock_version": VERSION,
        "op": lock.op,
        "op_path": lock.op_path,
        "target": lock.target,
        "producer": lock.recipe.producer,
        "recipe_version": lock.recipe.version,
        "toolchain": identity_as_json(lock.recipe.toolchain),
        **_optional_key("toolchain_keys", list(lock.toolchain_keys)),
        "settings": lock.recipe.settings,
        "declarations_sha256": lock.contract_sha256,
        "inputs": {},  # This key is required, even if there are no shared inputs.
        **inputs.to_json(shared),
        "manifest_sha256": lock.manifest_sha256,
        "pointer": asdict(lock.contents),
        "layouts": [_write_layout(layout) for layout in layouts],
        **_optional_key("launches", [launch_json.write(launch) for launch in launches]),
        "objects": entries,
        **_optional_key("skipped", skipped),
    }
    for name, seal in seals.compute_object_seals(document).items():
        entries[name]["seal"] = seal
    return json_text.outline(document | {"seal": seals.compute_lock_seal(document)}, depth=3)


def _write_entry(
    built: BuiltObject, shared: Inputs, layouts: dict[_Layout, int], launches: dict[Launch, int]
) -> Json:
    """Return an object's entry, and add its layouts and launches to the lock's numbered tables."""
    entry: Json = {} if built.file == f"{built.name}.hsaco" else {"file": built.file}
    entry |= {"sha256": built.sha256, "bytes": built.size, "priority": built.priority}
    entry |= {"spec": built.row, "knobs": built.spec, "ir_sha256": built.ir_sha256}
    entry |= inputs.to_json(built.inputs - shared)
    if built.gap:
        entry["gap"] = built.gap
    if built.quirks:
        entry["quirks"] = sorted(built.quirks)
    if built.features:
        entry["features"] = built.features
    if built.definitions:
        entry["definitions"] = _write_definitions(built.definitions)
    if built.is_kept:
        entry["kept"] = True
    if built.launches:
        entry["launches"] = [
            launches.setdefault(launch, len(launches)) for launch in built.launches
        ]
    entry["kernels"] = []
    for kernel in built.kernels:
        layout = layouts.setdefault(kernel.arguments, len(layouts))
        resources = {key: getattr(kernel, key) for key in RESOURCES if getattr(kernel, key)}
        resources |= _optional_key("dynamic_stack", kernel.has_dynamic_stack)
        block = _optional_key("block", kernel.block)
        entry["kernels"].append({"symbol": kernel.symbol, "layout": layout, **block, **resources})
    return entry


def _write_skipped_row(row: SkippedRow, shared: Inputs) -> Json:
    own_inputs = inputs.to_json(row.inputs - shared)
    return {"spec": row.row, "reason": row.reason, **own_inputs, **_optional_key("gap", row.gap)}


def _write_layout(layout: _Layout) -> list[Json]:
    return [argument.to_json() for argument in layout]


@functools.lru_cache(maxsize=64)  # `astuple` is slow, and an op's objects share their definitions.
def _write_definitions(definitions: Definitions) -> tuple[Any, ...]:
    return astuple(definitions)


def _optional_key(key: str, value: object) -> Json:
    """Return `{key: value}`, or an empty mapping if the value is empty."""
    return {key: value} if value else {}


def read(content: bytes, where: str) -> Lock:
    """Parse a lock file of any known version, and check its seals.

    Raise FormatError if the file is malformed. A wrong seal only marks the lock as altered.
    `where` names the file in the error for a newer version.
    """
    stored = json_text.read_object(content)
    version = old_formats.lock_version(stored)
    if version > VERSION:
        raise NewerFormatError(where, version, VERSION)
    member(stored, "inputs", dict)  # This raises if the key is missing or has another type.
    for name, entry in member(stored, "objects", dict).items():
        if not isinstance(entry, dict):
            raise FormatError(f"has a malformed entry for {name!r}")

    document = old_formats.upgrade_lock(stored)
    shared = _read_inputs(document)
    layouts = [_read_layout(layout) for layout in member(document, "layouts", list)]
    launches = [launch_json.read(item) for item in member(document, "launches", list | None) or ()]
    recipe = _read_recipe(document)
    objects = {}
    for name, entry in document["objects"].items():
        objects[name] = _read_entry(name, entry, recipe, shared, layouts, launches)
    skipped = member(document, "skipped", dict | None) or {}

    # The seals cover the document as it was stored, and not its upgraded form.
    altered_objects: frozenset[str] = frozenset()
    is_altered = False
    if old_formats.has_seals(version):
        altered_objects = seals.find_altered_objects(stored)
        is_altered = bool(altered_objects) or stored.get("seal") != seals.compute_lock_seal(stored)
    return Lock(
        op=member(document, "op", str),
        op_path=old_formats.recorded_op_path(stored),
        target=member(document, "target", str),
        recipe=recipe,
        contract_sha256=member(document, "declarations_sha256", str),
        objects=objects,
        manifest_sha256=member(document, "manifest_sha256", str),
        contents=pointer.read_contents(document.get("pointer")),
        skipped={name: _read_skipped_row(name, entry, shared) for name, entry in skipped.items()},
        toolchain_keys=tuple(map(str, member(document, "toolchain_keys", list | None) or ())),
        version=version,
        is_altered=is_altered,
        altered_objects=altered_objects,
    )


def _read_recipe(document: Json) -> Recipe:
    toolchain = member(document, "toolchain", dict)
    settings = member(document, "settings", dict)
    return Recipe(
        producer=member(document, "producer", str),
        version=member(document, "recipe_version", int),
        toolchain=ToolchainIdentity.from_json(toolchain) if toolchain else None,
        settings=settings,
    )


def _read_entry(
    name: str,
    entry: Json,
    recipe: Recipe,
    shared: Inputs,
    layouts: list[_Layout],
    launches: list[Launch],
) -> BuiltObject:
    """Parse an object's entry, resolving its references to the lock's layouts and launches."""
    is_kept = bool(entry.get("kept"))
    all_inputs: Inputs = frozenset()
    gap = None
    quirks = NO_QUIRKS
    if not is_kept:
        own_inputs = _read_inputs(entry)
        # Objects with no inputs of their own share one set, which is then hashed only once.
        all_inputs = shared | own_inputs if own_inputs else shared
        gap = _read_gap(entry)
        if recipe.has_source:
            quirks = _read_quirks(entry)

    sha256 = member(entry, "sha256", str)
    file = member(entry, "file", str | None) or f"{name}.hsaco"
    if not (stays_inside(file) and DIGEST.fullmatch(sha256)):
        raise FormatError(f"gives {name!r} a path that leaves its folder, or a malformed digest")
    kernels = tuple(_read_kernel(item, layouts) for item in member(entry, "kernels", list))
    if not kernels:
        raise FormatError(f"gives {name!r} no kernel")
    launch_indexes = member(entry, "launches", list | None) or ()
    if not all(type(index) is int and 0 <= index < len(launches) for index in launch_indexes):
        raise FormatError(f"gives {name!r} a launch that it does not list")
    return BuiltObject(
        name=name,
        file=file,
        sha256=sha256,
        size=member(entry, "bytes", int),
        priority=member(entry, "priority", int),
        row=member(entry, "spec", dict),
        spec=member(entry, "knobs", dict),
        ir_sha256=member(entry, "ir_sha256", str | None),
        inputs=all_inputs,
        kernels=kernels,
        gap=gap,
        features=_read_features(entry),
        definitions=_read_definitions(entry),
        launches=tuple(launches[index] for index in launch_indexes),
        is_kept=is_kept,
        quirks=quirks,
    )


def _read_skipped_row(name: str, entry: Any, shared: Inputs) -> SkippedRow:
    return SkippedRow(
        name=name,
        row=member(entry, "spec", dict),
        reason=member(entry, "reason", str),
        inputs=shared | _read_inputs(entry),
        gap=_read_gap(entry),
    )


def _read_inputs(keys: Json) -> Inputs:
    """Parse and validate the inputs at the top of a lock, or those of one entry."""
    if keys.keys().isdisjoint(_INPUT_KEY_TYPES):
        return frozenset()
    for key, expected_type in _INPUT_KEY_TYPES.items():
        if key in keys:
            member(keys, key, expected_type)
    digests = [digest for digest in keys.get("inputs", {}).values() if digest is not None]
    text_lists = [digests, keys.get("folders", [])]
    for key in ("exact", "links", "exits"):
        text_lists.append(list(keys.get(key, {}).values()))
    for key in ("listings", "imports"):
        text_lists.extend(keys.get(key, {}).values())
    if not (all(map(_is_text_list, text_lists)) and all(map(DIGEST.fullmatch, digests))):
        raise FormatError("lacks a valid 'inputs'")

    parsed = inputs.from_json(keys)
    if any(not item.path or item.path.startswith("/") or "\0" in item.path for item in parsed):
        raise FormatError("has an input whose path is empty or absolute")
    return parsed


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _read_gap(entry: Json) -> Gap | None:
    try:
        return Gap(entry["gap"]) if "gap" in entry else None
    except ValueError:
        raise FormatError("lacks a valid 'gap'") from None


def _read_quirks(entry: Json) -> Quirks:
    if "quirks" not in entry:
        return NO_QUIRKS
    try:
        return frozenset(map(Quirk, member(entry, "quirks", list)))
    except ValueError:
        raise FormatError("lacks a valid 'quirks'") from None


def _read_layout(arguments: Any) -> _Layout:
    if not isinstance(arguments, list):
        raise FormatError("lacks a valid 'layouts'")
    return tuple(
        Argument(
            member(item, "kind", str),
            member(item, "size", int),
            member(item, "offset", int),
            member(item, "name", str | None),
        )
        for item in arguments
    )


def _read_features(entry: Json) -> tuple[str, ...]:
    if "features" not in entry:
        return ()
    if not _is_text_list(entry["features"]):
        raise FormatError("lacks a valid 'features'")
    return tuple(entry["features"])


def _read_definitions(entry: Json) -> Definitions | None:
    match entry.get("definitions"):
        case None:
            return None
        case [[str(), str(), str()] as builder, [str(), str(), str()] as spec]:
            return Definitions(Definition(*builder), Definition(*spec))
    raise FormatError("lacks a valid 'definitions'")


def _read_kernel(item: Any, layouts: list[_Layout]) -> Kernel:
    layout = member(item, "layout", int)
    resources = {key: item.get(key, 0) for key in RESOURCES}
    block = member(item, "block", list | None) or ()
    are_integers = all(type(value) is int for value in (*block, *resources.values()))
    has_stack = item.get("dynamic_stack", False)
    if not (are_integers and type(has_stack) is bool and 0 <= layout < len(layouts)):
        raise FormatError("has a malformed kernel")
    return Kernel(
        member(item, "symbol", str),
        layouts[layout],
        tuple(block) or None,
        has_dynamic_stack=has_stack,
        **resources,
    )
