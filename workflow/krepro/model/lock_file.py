"""`<target>.lock.json`, which stores a lock.

Each object's seal is one digest of its entry and of all that the entry leans on: op, target, recipe
and inputs. Git merges lines and knows nothing of that, so an entry that lands among other lines than
its own no longer matches its seal. The lock's own seal does the same for the set of objects.
"""

import functools
from dataclasses import asdict, astuple
from typing import Any

from krepro.common import Json, inputs
from krepro.common.answers import Definition, Definitions
from krepro.common.digests import digest_of
from krepro.common.inputs import Gap, Inputs
from krepro.common.kernel import Argument, Kernel
from krepro.common.launch import Launch
from krepro.common.quirks import NO_QUIRKS, Quirk, Quirks
from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text, pointer
from krepro.formats.code_object import RESOURCES
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.formats.sha256sums import DIGEST
from krepro.model import launch_json, old_formats
from krepro.model.lock import VERSION, BuiltObject, Lock, Recipe, SkippedRow
from krepro.model.toolchain import ToolchainIdentity, identity_as_json

_OF_ALL_OBJECTS = (
    "manifest_sha256",
    "pointer",
    "layouts",
    "launches",
    "objects",
    "skipped",
    "seal",
)
_INPUT_KEYS = {
    "inputs": dict,
    "exact": dict,
    "folders": list,
    "links": dict,
    "exits": dict,
    "listings": dict,
    "imports": dict,
}


def write(lock: Lock) -> bytes:
    """The inputs that all objects share stand once. An entry holds the rest of its own."""
    compiled = [built for built in lock.objects.values() if not built.is_kept]
    distinct = {built.inputs for built in compiled} | {row.inputs for row in lock.skipped.values()}
    shared = frozenset.intersection(*distinct) if distinct else frozenset()
    layouts: dict[tuple[Argument, ...], int] = {}
    launches: dict[Launch, int] = {}
    entries = {
        name: _entry(built, shared, layouts, launches)
        for name, built in sorted(lock.objects.items())
    }
    skipped = {name: _skipped_entry(row, shared) for name, row in sorted(lock.skipped.items())}
    document = {
        "lock_version": VERSION,
        "op": lock.op,
        "op_path": lock.op_path,
        "target": lock.target,
        "producer": lock.recipe.producer,
        "recipe_version": lock.recipe.version,
        "toolchain": identity_as_json(lock.recipe.toolchain),
        **_if_any("toolchain_keys", list(lock.toolchain_keys)),
        "settings": lock.recipe.settings,
        "declarations_sha256": lock.contract_sha256,
        "inputs": {},
        **inputs.to_json(shared),
        "manifest_sha256": lock.manifest_sha256,
        "pointer": asdict(lock.contents),
        "layouts": [[argument.to_json() for argument in layout] for layout in layouts],
        **_if_any("launches", [launch_json.write(launch) for launch in launches]),
        "objects": entries,
        **_if_any("skipped", skipped),
    }
    for name, seal in _object_seals(document).items():
        entries[name]["seal"] = seal
    return json_text.outline(document | {"seal": _lock_seal(document)}, depth=3)


def read(content: bytes, where: str) -> Lock:
    stored = json_text.read_object(content)
    version = old_formats.lock_version(stored)
    if version > VERSION:
        raise NewerFormatError(where, version, VERSION)
    member(stored, "inputs", dict)
    for name, entry in member(stored, "objects", dict).items():
        if not isinstance(entry, dict):
            raise FormatError(f"has a malformed entry for {name!r}")

    document = old_formats.upgrade_lock(stored)
    shared = _inputs(document)
    layouts = [_layout(layout) for layout in member(document, "layouts", list)]
    launches = [launch_json.read(each) for each in member(document, "launches", list | None) or ()]
    recipe = _recipe(document)
    objects = {}
    for name, entry in document["objects"].items():
        if entry.get("kept"):
            objects[name] = _object(name, entry, frozenset(), None, NO_QUIRKS, layouts, launches)
            continue
        own = _inputs(entry)
        seen = shared | own if own else shared  # one set for all saves hashing it again
        quirks = _quirks(entry) if recipe.has_source else NO_QUIRKS
        objects[name] = _object(name, entry, seen, _gap(entry), quirks, layouts, launches)
    skipped = member(document, "skipped", dict | None) or {}
    is_sealed = old_formats.has_seals(version)
    altered = _entries_with_a_wrong_seal(stored) if is_sealed else frozenset()
    return Lock(
        member(document, "op", str),
        member(document, "op_path", str) if is_sealed else None,
        member(document, "target", str),
        recipe,
        member(document, "declarations_sha256", str),
        objects,
        member(document, "manifest_sha256", str),
        pointer.read_contents(document.get("pointer")),
        {name: _skipped_row(name, entry, shared) for name, entry in skipped.items()},
        tuple(map(str, member(document, "toolchain_keys", list | None) or ())),
        version,
        is_altered=is_sealed and (bool(altered) or stored.get("seal") != _lock_seal(stored)),
        altered_objects=altered,
    )


def _entries_with_a_wrong_seal(document: Json) -> frozenset[str]:
    entries = document["objects"]
    seals = _object_seals(document)
    return frozenset(name for name, seal in seals.items() if entries[name].get("seal") != seal)


def _recipe(document: Json) -> Recipe:
    toolchain = member(document, "toolchain", dict)
    settings = member(document, "settings", dict)
    return Recipe(
        producer=member(document, "producer", str),
        version=member(document, "recipe_version", int),
        toolchain=ToolchainIdentity.from_json(toolchain) if toolchain else None,
        settings=settings,
    )


def _if_any(key: str, value: object) -> Json:
    return {key: value} if value else {}


def _context(document: Json) -> str:
    return digest_of({key: document[key] for key in document if key not in _OF_ALL_OBJECTS})


def _object_seals(document: Json) -> dict[str, str]:
    context = _context(document)
    layouts = [digest_of(layout) for layout in document["layouts"]]
    launches = [digest_of(launch) for launch in document.get("launches") or ()]
    seals = {}
    for name, entry in document["objects"].items():
        own = {key: value for key, value in entry.items() if key != "seal"}
        referred_to = [layouts[kernel["layout"]] for kernel in entry["kernels"]]
        referred_to += [launches[number] for number in entry.get("launches") or ()]
        seals[name] = digest_of([context, name, own, referred_to])
    return seals


def _lock_seal(document: Json) -> str:
    seals = {name: entry.get("seal") for name, entry in document["objects"].items()}
    sealed = [seals, document.get("manifest_sha256"), document.get("pointer")]
    if "skipped" in document:
        sealed += [_context(document), document["skipped"]]
    return digest_of(sealed)


def _skipped_entry(row: SkippedRow, shared: Inputs) -> Json:
    own = inputs.to_json(row.inputs - shared)
    return {"spec": row.row, "reason": row.reason, **own, **_if_any("gap", row.gap)}


def _skipped_row(name: str, entry: Any, shared: Inputs) -> SkippedRow:
    row = member(entry, "spec", dict)
    return SkippedRow(name, row, member(entry, "reason", str), shared | _inputs(entry), _gap(entry))


@functools.lru_cache(maxsize=64)  # an op's objects share them
def _as_lists(definitions: Definitions) -> tuple[Any, ...]:
    return astuple(definitions)


def _entry(
    built: BuiltObject,
    shared: Inputs,
    layouts: dict[tuple[Argument, ...], int],
    launches: dict[Launch, int],
) -> Json:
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
        entry["definitions"] = _as_lists(built.definitions)
    if built.is_kept:
        entry["kept"] = True
    if built.launches:
        entry["launches"] = [launches.setdefault(each, len(launches)) for each in built.launches]
    entry["kernels"] = []
    for kernel in built.kernels:
        layout = layouts.setdefault(kernel.arguments, len(layouts))
        resources = {key: getattr(kernel, key) for key in RESOURCES if getattr(kernel, key)}
        block = _if_any("block", kernel.block)
        entry["kernels"].append({"symbol": kernel.symbol, "layout": layout, **block, **resources})
    return entry


def _inputs(keys: Json) -> Inputs:
    if keys.keys().isdisjoint(_INPUT_KEYS):
        return frozenset()
    for key in keys.keys() & _INPUT_KEYS.keys():
        member(keys, key, _INPUT_KEYS[key])
    digests = [digest for digest in keys.get("inputs", {}).values() if digest is not None]
    lists_of_text = [
        digests,
        keys.get("folders", []),
        *(list(keys.get(key, {}).values()) for key in ("exact", "links", "exits")),
        *keys.get("listings", {}).values(),
        *keys.get("imports", {}).values(),
    ]
    if not (all(map(_is_list_of_text, lists_of_text)) and all(map(DIGEST.fullmatch, digests))):
        raise FormatError("lacks a valid 'inputs'")
    found = inputs.from_json(keys)
    if any(not each.path or each.path.startswith("/") or "\0" in each.path for each in found):
        raise FormatError("has an input whose path is empty or absolute")
    return found


def _is_list_of_text(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _gap(entry: Json) -> Gap | None:
    try:
        return Gap(entry["gap"]) if "gap" in entry else None
    except ValueError:
        raise FormatError("lacks a valid 'gap'") from None


def _quirks(entry: Json) -> Quirks:
    if "quirks" not in entry:
        return NO_QUIRKS
    try:
        return frozenset(map(Quirk, member(entry, "quirks", list)))
    except ValueError:
        raise FormatError("lacks a valid 'quirks'") from None


def _layout(arguments: Any) -> tuple[Argument, ...]:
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


def _object(
    name: str,
    entry: Json,
    seen: Inputs,
    gap: Gap | None,
    quirks: Quirks,
    layouts: list[tuple[Argument, ...]],
    launches: list[Launch],
) -> BuiltObject:
    sha256 = member(entry, "sha256", str)
    file = member(entry, "file", str | None) or f"{name}.hsaco"
    if not (stays_inside(file) and DIGEST.fullmatch(sha256)):
        raise FormatError(f"gives {name!r} a path that leaves its folder, or a malformed digest")
    kernels = tuple(_kernel(item, layouts) for item in member(entry, "kernels", list))
    if not kernels:
        raise FormatError(f"gives {name!r} no kernel")
    numbers = member(entry, "launches", list | None) or ()
    if not all(type(number) is int and 0 <= number < len(launches) for number in numbers):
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
        inputs=seen,
        kernels=kernels,
        gap=gap,
        features=_features(entry),
        definitions=_definitions(entry),
        launches=tuple(launches[number] for number in numbers),
        is_kept=bool(entry.get("kept")),
        quirks=quirks,
    )


def _features(entry: Json) -> tuple[str, ...]:
    if "features" not in entry:
        return ()
    if not _is_list_of_text(entry["features"]):
        raise FormatError("lacks a valid 'features'")
    return tuple(entry["features"])


def _definitions(entry: Json) -> Definitions | None:
    match entry.get("definitions"):
        case None:
            return None
        case [[str(), str(), str()] as builder, [str(), str(), str()] as spec]:
            return Definitions(Definition(*builder), Definition(*spec))
    raise FormatError("lacks a valid 'definitions'")


def _kernel(item: Any, layouts: list[tuple[Argument, ...]]) -> Kernel:
    layout = member(item, "layout", int)
    resources = {key: item.get(key, 0) for key in RESOURCES}
    block = member(item, "block", list | None) or ()
    are_integers = all(type(value) is int for value in (*block, *resources.values()))
    if not (are_integers and 0 <= layout < len(layouts)):
        raise FormatError("has a malformed kernel")
    return Kernel(member(item, "symbol", str), layouts[layout], tuple(block) or None, **resources)
