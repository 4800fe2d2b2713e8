"""`<target>.lock.json`: what went into a folder's objects, and what came out.

It is in git, so git alone can tell what is stale, where an object came from and how it changed.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text, pointer
from krepro.formats.code_object import RESOURCES, Argument, Kernel
from krepro.formats.json_text import Json, member
from krepro.formats.paths import stays_inside
from krepro.formats.pointer import Contents
from krepro.formats.sha256sums import DIGEST
from krepro.model.folder import MANIFEST
from krepro.worker.protocol import digest_of

VERSION = 1

Inputs = Mapping[str, str | None]  # by path; None for a file whose absence the compile relied on


@dataclass(frozen=True)
class Recipe:
    """Everything but the spec, the target and the input files that decides an object's bytes."""

    producer: str
    version: int
    toolchain: Json  # `lock`, its `sha256` and `packages`, and the digest of each pinned library
    settings: Json

    @property
    def compiler_identity(self) -> str:
        toolchain = {key: value for key, value in self.toolchain.items() if key != "lock"}
        return digest_of([self.producer, self.version, toolchain])


@dataclass(frozen=True, slots=True)
class BuiltObject:
    name: str
    file: str
    sha256: str
    size: int
    priority: int
    spec: Json  # the row, as written
    knobs: Json  # the spec as the builder saw it, defaults included
    ir_sha256: str | None  # of what code generation was given
    inputs: Inputs
    kernels: tuple[Kernel, ...]  # the first is the one that descriptors name


@dataclass(frozen=True)
class Record:
    op: str
    target: str
    recipe: Recipe
    declarations_sha256: str
    objects: dict[str, BuiltObject]
    manifest_sha256: str
    contents: Contents

    def digests(self) -> dict[str, str]:
        """The SHA-256 of every file in the folder."""
        files = {built.file: built.sha256 for built in self.objects.values()}
        return files | {MANIFEST: self.manifest_sha256}

    def to_bytes(self) -> bytes:
        inputs = merged_inputs(self.objects)
        layouts: dict[tuple[Argument, ...], int] = {}
        objects = {}
        for name, built in sorted(self.objects.items()):
            entry: Json = {} if built.file == f"{name}.hsaco" else {"file": built.file}
            entry |= {"sha256": built.sha256, "bytes": built.size, "priority": built.priority}
            entry |= {"spec": built.spec, "knobs": built.knobs, "ir_sha256": built.ir_sha256}
            if built.inputs.keys() != inputs.keys():
                entry["inputs"] = sorted(built.inputs)
            entry["kernels"] = [
                {
                    "symbol": kernel.symbol,
                    "layout": layouts.setdefault(kernel.arguments, len(layouts)),
                }
                | {"block": kernel.block}
                | {key: getattr(kernel, key) for key in RESOURCES if getattr(kernel, key)}
                for kernel in built.kernels
            ]
            objects[name] = entry
        document = {
            "lock_version": VERSION,
            "op": self.op,
            "target": self.target,
            "producer": self.recipe.producer,
            "recipe_version": self.recipe.version,
            "toolchain": self.recipe.toolchain,
            "settings": self.recipe.settings,
            "declarations_sha256": self.declarations_sha256,
            "inputs": inputs,
            "manifest_sha256": self.manifest_sha256,
            "pointer": asdict(self.contents),
            "layouts": [[argument.to_json() for argument in layout] for layout in layouts],
            "objects": objects,
        }
        return json_text.outline(document, depth=3)


def merged_inputs(objects: Mapping[str, BuiltObject]) -> dict[str, str | None]:
    merged: dict[str, str | None] = {}
    for built in objects.values():
        merged.update(built.inputs)
    return dict(sorted(merged.items()))


def read(content: bytes, where: str) -> Record:
    document = json_text.read_object(content)
    version = member(document, "lock_version", int)
    if version > VERSION:
        raise NewerFormatError(where, version, VERSION)
    inputs = member(document, "inputs", dict)
    if not all(_is_input(path, digest) for path, digest in inputs.items()):
        raise FormatError("lacks a valid 'inputs'")
    layouts = [_layout(layout) for layout in member(document, "layouts", list)]
    recipe = Recipe(
        member(document, "producer", str),
        member(document, "recipe_version", int),
        member(document, "toolchain", dict),
        member(document, "settings", dict),
    )
    objects = {
        name: _object(name, entry, inputs, layouts)
        for name, entry in member(document, "objects", dict).items()
    }
    return Record(
        member(document, "op", str),
        member(document, "target", str),
        recipe,
        member(document, "declarations_sha256", str),
        objects,
        member(document, "manifest_sha256", str),
        pointer.read_contents(document.get("pointer")),
    )


def _is_input(path: str, digest: Any) -> bool:
    is_digest = digest is None or (isinstance(digest, str) and bool(DIGEST.fullmatch(digest)))
    return is_digest and bool(path) and path.isprintable() and not path.startswith("/")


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
    name: str, entry: Any, inputs: Inputs, layouts: list[tuple[Argument, ...]]
) -> BuiltObject:
    sha256 = member(entry, "sha256", str)
    file = member(entry, "file", str | None) or f"{name}.hsaco"
    if not (stays_inside(file) and DIGEST.fullmatch(sha256)):
        raise FormatError(f"gives {name!r} a path that leaves its folder, or a malformed digest")
    if "inputs" in entry:
        paths = member(entry, "inputs", list)
        if not all(isinstance(path, str) and path in inputs for path in paths):
            raise FormatError(f"gives {name!r} an input that it does not list")
        inputs = {path: inputs[path] for path in paths}
    kernels = tuple(_kernel(item, layouts) for item in member(entry, "kernels", list))
    if not kernels:
        raise FormatError(f"gives {name!r} no kernel")
    return BuiltObject(
        name,
        file,
        sha256,
        member(entry, "bytes", int),
        member(entry, "priority", int),
        member(entry, "spec", dict),
        member(entry, "knobs", dict),
        member(entry, "ir_sha256", str | None),
        inputs,
        kernels,
    )


def _kernel(item: Any, layouts: list[tuple[Argument, ...]]) -> Kernel:
    layout = member(item, "layout", int)
    resources = {key: item.get(key, 0) for key in RESOURCES}
    block = member(item, "block", list)
    if not 0 <= layout < len(layouts) or {*map(type, [*block, *resources.values()])} != {int}:
        raise FormatError("has a malformed kernel")
    return Kernel(member(item, "symbol", str), layouts[layout], tuple(block), **resources)
