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
_OPTIONAL_TEXT = str | None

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
# Many objects have the same values under these keys of their entries.
_CIRCUMSTANCE_KEYS = frozenset(
    (*_INPUT_KEY_TYPES, "kept", "gap", "quirks", "features", "definitions", "launches")
)


def write(lock: Lock) -> bytes:
    """Return the content of a lock's file, with its seals.

    The inputs that all objects share are written once, at the top, and each entry holds the rest.
    """
    compiled = [built for built in lock.objects.values() if not built.is_kept]
    distinct = {built.inputs for built in compiled} | {row.inputs for row in lock.skipped.values()}
    shared = frozenset.intersection(*distinct) if distinct else frozenset()
    writer = _EntryWriter(shared)
    entries = {name: writer.write(built) for name, built in sorted(lock.objects.items())}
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
        "layouts": [_write_layout(layout) for layout in writer.layouts],
        **_optional_key("launches", [launch_json.write(launch) for launch in writer.launches]),
        "objects": entries,
        **_optional_key("skipped", skipped),
    }
    for name, seal in seals.compute_object_seals(document).items():
        entries[name]["seal"] = seal
    return json_text.outline(document | {"seal": seals.compute_lock_seal(document)}, depth=3)


class _EntryWriter:
    """Writes the entries of one lock, and numbers their layouts and launches for its tables."""

    def __init__(self, shared: Inputs) -> None:
        self.layouts: dict[_Layout, int] = {}
        self.launches: dict[Launch, int] = {}
        self._shared = shared
        self._own_inputs: dict[Inputs, Json] = {}
        # These are keyed by a tuple's id. Objects that were read from one lock share their tuples.
        self._launch_numbers: dict[int, list[int]] = {}
        self._kernels: dict[int, list[Json]] = {}

    def write(self, built: BuiltObject) -> Json:
        """Return an object's entry."""
        entry: Json = {} if built.file == f"{built.name}.hsaco" else {"file": built.file}
        entry |= {"sha256": built.sha256, "bytes": built.size, "priority": built.priority}
        entry |= {"spec": built.row, "knobs": built.spec, "ir_sha256": built.ir_sha256}
        if built.inputs not in self._own_inputs:
            self._own_inputs[built.inputs] = inputs.to_json(built.inputs - self._shared)
        entry |= self._own_inputs[built.inputs]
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
            entry["launches"] = self._number_launches(built.launches)
        if id(built.kernels) not in self._kernels:
            self._kernels[id(built.kernels)] = list(map(self._write_kernel, built.kernels))
        entry["kernels"] = self._kernels[id(built.kernels)]
        return entry

    def _number_launches(self, launches: tuple[Launch, ...]) -> list[int]:
        if id(launches) not in self._launch_numbers:
            self._launch_numbers[id(launches)] = [
                self.launches.setdefault(launch, len(self.launches)) for launch in launches
            ]
        return self._launch_numbers[id(launches)]

    def _write_kernel(self, kernel: Kernel) -> Json:
        layout = self.layouts.setdefault(kernel.arguments, len(self.layouts))
        resources = {key: getattr(kernel, key) for key in RESOURCES if getattr(kernel, key)}
        resources |= _optional_key("dynamic_stack", kernel.has_dynamic_stack)
        block = _optional_key("block", kernel.block)
        return {"symbol": kernel.symbol, "layout": layout, **block, **resources}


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
    reader = _EntryReader(recipe, shared, layouts, launches)
    objects = {name: reader.read(name, entry) for name, entry in document["objects"].items()}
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
        skipped={name: reader.read_skipped_row(name, entry) for name, entry in skipped.items()},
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


class _EntryReader:
    """Parses the entries of one lock. What several entries have in common is parsed and held once."""

    def __init__(
        self, recipe: Recipe, shared: Inputs, layouts: list[_Layout], launches: list[Launch]
    ) -> None:
        self._recipe = recipe
        self._shared = shared
        self._layouts = layouts
        self._launches = launches
        # These are keyed by the fingerprint of the stored values.
        self._kernels: dict[bytes, tuple[Kernel, ...]] = {}
        self._circumstances: dict[bytes, dict[str, Any]] = {}
        self._inputs: dict[bytes, Inputs] = {}

    def read(self, name: str, entry: Json) -> BuiltObject:
        """Parse an object's entry, resolving its references to the lock's layouts and launches."""
        circumstances = {key: entry[key] for key in entry if key in _CIRCUMSTANCE_KEYS}
        fingerprint = json_text.fingerprint(circumstances)
        if fingerprint not in self._circumstances:
            self._circumstances[fingerprint] = self._read_circumstances(name, circumstances)
        sha256 = member(entry, "sha256", str)
        file = member(entry, "file", _OPTIONAL_TEXT) or f"{name}.hsaco"
        if not (stays_inside(file) and DIGEST.fullmatch(sha256)):
            raise FormatError(
                f"gives {name!r} a path that leaves its folder, or a malformed digest"
            )
        return BuiltObject(
            name=name,
            file=file,
            sha256=sha256,
            kernels=self._read_kernels(name, member(entry, "kernels", list)),
            size=member(entry, "bytes", int),
            priority=member(entry, "priority", int),
            row=member(entry, "spec", dict),
            spec=member(entry, "knobs", dict),
            ir_sha256=member(entry, "ir_sha256", _OPTIONAL_TEXT),
            **self._circumstances[fingerprint],
        )

    def read_skipped_row(self, name: str, entry: Any) -> SkippedRow:
        """Parse the entry of a row that the predicate refused."""
        return SkippedRow(
            name=name,
            row=member(entry, "spec", dict),
            reason=member(entry, "reason", str),
            inputs=self._read_all_inputs(entry),
            gap=_read_gap(entry),
        )

    def _read_circumstances(self, name: str, keys: Json) -> dict[str, Any]:
        """Return the fields of a `BuiltObject` that are stored under `_CIRCUMSTANCE_KEYS`."""
        is_kept = bool(keys.get("kept"))
        indexes = member(keys, "launches", list | None) or ()
        if not all(type(index) is int and 0 <= index < len(self._launches) for index in indexes):
            raise FormatError(f"gives {name!r} a launch that it does not list")
        return {
            "inputs": frozenset() if is_kept else self._read_all_inputs(keys),
            "gap": None if is_kept else _read_gap(keys),
            "quirks": _read_quirks(keys) if self._recipe.has_source and not is_kept else NO_QUIRKS,
            "features": _read_features(keys),
            "definitions": _read_definitions(keys),
            "launches": tuple(self._launches[index] for index in indexes),
            "is_kept": is_kept,
        }

    def _read_all_inputs(self, entry: Json) -> Inputs:
        """Return an entry's own inputs together with those at the top of the lock."""
        keys = {key: entry[key] for key in entry if key in _INPUT_KEY_TYPES}
        fingerprint = json_text.fingerprint(keys)
        if fingerprint not in self._inputs:
            self._inputs[fingerprint] = self._shared | _read_inputs(keys)
        return self._inputs[fingerprint]

    def _read_kernels(self, name: str, items: list[Any]) -> tuple[Kernel, ...]:
        if not items:
            raise FormatError(f"gives {name!r} no kernel")
        fingerprint = json_text.fingerprint(items)
        if fingerprint not in self._kernels:
            self._kernels[fingerprint] = tuple(_read_kernel(item, self._layouts) for item in items)
        return self._kernels[fingerprint]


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
