"""Writes and checks `manifest.json`, which is stored in a folder together with its objects.

The manifest uses upstream's key names wherever the meaning is the same.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.inputs import files_of
from krepro.common.kernel import Kernel
from krepro.common.launch import fixed_block
from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.model import launch_json
from krepro.model.contract import DeclaredKernel
from krepro.model.lock import BuiltObject, Lock, Recipe, inputs_of
from krepro.model.op import Op
from krepro.model.toolchain import ToolchainIdentity

VERSION = 1


@dataclass(frozen=True)
class Claims:
    """The facts that a manifest states about a folder's objects.

    They stand in for the lock when that is lost, or belongs to another revision.
    """

    op: str | None
    target: str | None
    producer: str
    toolchain: Json
    inputs: dict[str, str]
    digests: dict[str, str]  # by file
    specs: dict[str, Json]  # by file
    kept: frozenset[str]  # the files that were not compiled


def read_claims(content: bytes | None) -> Claims | None:
    """Parse a manifest, or return None if it is missing, malformed or not written by krepro."""
    try:
        document = json_text.read_object(content or b"", shares_lists=True)
        member(document, "recipe_version", int)  # Only krepro's manifests have this key.
        items = {member(item, "file", str): item for item in member(document, "instances", list)}
        return Claims(
            op=document.get("op"),
            target=document.get("arch"),
            producer=member(document, "producer", str),
            toolchain=member(document, "toolchain", dict),
            inputs=member(document, "inputs", dict),
            digests={file: member(item, "sha256", str) for file, item in items.items()},
            specs={file: member(item, "knobs", dict) for file, item in items.items()},
            kept=frozenset(file for file, item in items.items() if item.get("kept")),
        )
    except FormatError:
        return None


def write(op: Op, target: str, recipe: Recipe, objects: Mapping[str, BuiltObject]) -> bytes:
    """Return the content of the manifest for a folder's objects."""
    # Objects that were read from one lock share the tuples of their kernels and of their launches.
    kernel_keys: dict[tuple[int, int], Json] = {}
    instances = []
    for _, built in sorted(objects.items()):
        identity = id(built.kernels), id(built.launches)
        if identity not in kernel_keys:
            kernel_keys[identity] = _write_kernels(op, built)
        instances.append(_write_instance(op, built, kernel_keys[identity]))
    document = {
        "manifest_version": VERSION,
        "arch": target,
        "op": op.name,
        "producer": recipe.producer,
        "recipe_version": recipe.version,
        "toolchain": _write_toolchain(recipe.toolchain) if recipe.toolchain else {},
        "inputs": files_of(inputs_of(objects.values())),
        "instances": instances,
    }
    return json_text.outline(document, depth=3)


def find_disagreements(content: bytes, lock: Lock, where: str) -> Iterator[str]:
    """Yield a message for each fact on which a stored manifest and the lock disagree."""
    document = json_text.read_object(content, shares_lists=True)
    version = member(document, "manifest_version", int)
    if version > VERSION:
        raise NewerFormatError(where, version, VERSION)
    if (document.get("op"), document.get("arch")) != (lock.op, lock.target):
        yield f"is the manifest of {document.get('op')} on {document.get('arch')}"
    listed = {member(item, "name", str): item for item in member(document, "instances", list)}
    for name in sorted(listed.keys() | lock.objects.keys()):
        built = lock.objects.get(name)
        entry = listed.get(name, {})
        if built is None or not _keys_shared_with_lock(built).items() <= entry.items():
            yield f"disagrees with the lock about {name}"


def _write_toolchain(identity: ToolchainIdentity) -> Json:
    versions = {f"{name}_version": version for name, version in identity.packages.items()}
    return {
        "lock": identity.requirements,
        **identity.parts,
        **versions,
        "lock_sha256": identity.sha256,
    }


def _keys_shared_with_lock(built: BuiltObject) -> Json:
    """Return the keys of an object's entry that `find_disagreements` compares with the lock."""
    return {
        "priority": built.priority,
        "knobs": {key: value for key, value in built.spec.items() if key != "dtype"},
        "file": built.file,
        "symbol": built.kernels[0].symbol,
        "bytes": built.size,
        "sha256": built.sha256,
    }


def _write_instance(op: Op, built: BuiltObject, kernel_keys: Json) -> Json:
    entry = {
        "name": built.name,
        "op": op.name,
        "dtype": built.spec.get("dtype"),
        "tier": "generic" if None in built.spec.values() else "specialized",
        **_keys_shared_with_lock(built),
        **kernel_keys,
    }
    if built.is_kept:
        entry["kept"] = True
    return entry


def _write_kernels(op: Op, built: BuiltObject) -> Json:
    """Return the keys of an object's entry that follow from its kernels and launches alone."""
    first = built.kernels[0]
    declared = op.contract.kernels
    entry: Json = {
        "kernarg_segment_size": first.kernarg_segment_size,
        "lds_bytes": first.lds_bytes,
        "vgprs": first.vgprs,
        "sgprs": first.sgprs,
        "vgpr_spills": first.vgpr_spills,
        "block": _known_block(built, first),
        "grid_rule": op.grid_rule,
        "named_args": sum(argument.name is not None for argument in first.arguments),
        "args": _write_arguments(built, first, declared[0] if declared else None),
    }
    for kernel, declaration in zip(built.kernels[1:], declared[1:], strict=False):
        entry[f"{declaration.role}_symbol"] = kernel.symbol
        entry[f"{declaration.role}_vgprs"] = kernel.vgprs
        entry[f"{declaration.role}_args"] = _write_arguments(built, kernel, declaration)
    if built.launches:
        entry["launches"] = [launch_json.write(launch) for launch in built.launches]
    return entry


def _known_block(built: BuiltObject, kernel: Kernel) -> tuple[int, ...] | None:
    """Return the block that a kernel requires or that all its launches use, or None."""
    if kernel.block:
        return kernel.block
    blocks = {fixed_block(launch) for launch in built.launches_of(kernel)}
    return blocks.pop() if len(blocks) == 1 else None


def _write_arguments(
    built: BuiltObject, kernel: Kernel, declared: DeclaredKernel | None
) -> list[Json]:
    """Return a kernel's arguments. One that the object does not name gets its declared or traced name."""
    parameters = built.parameters_of(kernel)
    if declared and declared.parameters:
        parameters = declared.parameters
    arguments = []
    for position, argument in enumerate(kernel.arguments):
        name = parameters[position].name if parameters else None
        arguments.append({"name": name} | argument.to_json())
    return arguments
