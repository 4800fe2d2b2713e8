"""`manifest.json`, which travels with the objects. Its keys are upstream's where they can be."""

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
    """What a folder's own manifest says of its objects, for when the lock is lost or another's."""

    op: str | None
    target: str | None
    producer: str
    toolchain: Json
    inputs: dict[str, str]
    digests: dict[str, str]  # by file
    specs: dict[str, Json]  # by file
    kept: frozenset[str]  # the files that were not compiled


def claims_of(content: bytes | None) -> Claims | None:
    """What a manifest says, or None unless krepro wrote it."""
    try:
        document = json_text.read_object(content or b"")
        member(document, "recipe_version", int)
        items = {member(item, "file", str): item for item in member(document, "instances", list)}
        return Claims(
            document.get("op"),
            document.get("arch"),
            member(document, "producer", str),
            member(document, "toolchain", dict),
            member(document, "inputs", dict),
            {file: member(item, "sha256", str) for file, item in items.items()},
            {file: member(item, "knobs", dict) for file, item in items.items()},
            frozenset(file for file, item in items.items() if item.get("kept")),
        )
    except FormatError:
        return None


def write(op: Op, target: str, recipe: Recipe, objects: Mapping[str, BuiltObject]) -> bytes:
    document = {
        "manifest_version": VERSION,
        "arch": target,
        "op": op.name,
        "producer": recipe.producer,
        "recipe_version": recipe.version,
        "toolchain": _toolchain(recipe.toolchain) if recipe.toolchain else {},
        "inputs": files_of(inputs_of(objects.values())),
        "instances": [_instance(op, built) for _, built in sorted(objects.items())],
    }
    return json_text.outline(document, depth=3)


def disagreements(content: bytes, lock: Lock, where: str) -> Iterator[str]:
    """How a stored manifest differs from the lock, in what both of them state."""
    document = json_text.read_object(content)
    version = member(document, "manifest_version", int)
    if version > VERSION:
        raise NewerFormatError(where, version, VERSION)
    if (document.get("op"), document.get("arch")) != (lock.op, lock.target):
        yield f"is the manifest of {document.get('op')} on {document.get('arch')}"
    listed = {member(item, "name", str): item for item in member(document, "instances", list)}
    for name in sorted(listed.keys() | lock.objects.keys()):
        built = lock.objects.get(name)
        if built is None or not _core(built).items() <= listed.get(name, {}).items():
            yield f"disagrees with the lock about {name}"


def _toolchain(identity: ToolchainIdentity) -> Json:
    versions = {f"{name}_version": version for name, version in identity.packages.items()}
    return {
        "lock": identity.requirements,
        **identity.parts,
        **versions,
        "lock_sha256": identity.sha256,
    }


def _core(built: BuiltObject) -> Json:
    return {
        "priority": built.priority,
        "knobs": {key: value for key, value in built.spec.items() if key != "dtype"},
        "file": built.file,
        "symbol": built.kernels[0].symbol,
        "bytes": built.size,
        "sha256": built.sha256,
    }


def _instance(op: Op, built: BuiltObject) -> Json:
    first = built.kernels[0]
    declared = op.contract.kernels
    entry = {
        "name": built.name,
        "op": op.name,
        "dtype": built.spec.get("dtype"),
        "tier": "generic" if None in built.spec.values() else "specialized",
        **_core(built),
        "kernarg_segment_size": first.kernarg_segment_size,
        "lds_bytes": first.lds_bytes,
        "vgprs": first.vgprs,
        "sgprs": first.sgprs,
        "vgpr_spills": first.vgpr_spills,
        "block": _block(built, first),
        "grid_rule": op.grid_rule,
        "named_args": sum(argument.name is not None for argument in first.arguments),
        "args": _arguments(built, first, declared[0] if declared else None),
    }
    for kernel, other in zip(built.kernels[1:], declared[1:], strict=False):
        entry[f"{other.role}_symbol"] = kernel.symbol
        entry[f"{other.role}_vgprs"] = kernel.vgprs
        entry[f"{other.role}_args"] = _arguments(built, kernel, other)
    if built.launches:
        entry["launches"] = [launch_json.write(launch) for launch in built.launches]
    if built.is_kept:
        entry["kept"] = True
    return entry


def _block(built: BuiltObject, kernel: Kernel) -> tuple[int, ...] | None:
    blocks = {fixed_block(launch) for launch in built.launches_of(kernel)}
    return kernel.block or (blocks.pop() if len(blocks) == 1 else None)


def _arguments(built: BuiltObject, kernel: Kernel, declared: DeclaredKernel | None) -> list[Json]:
    parameters = (declared.parameters if declared else None) or built.parameters_of(kernel)
    return [
        {"name": parameters[position].name if parameters else None} | argument.to_json()
        for position, argument in enumerate(kernel.arguments)
    ]
