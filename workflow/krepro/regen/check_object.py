"""Check a compiled object against its row and its op's contract, and create its lock entry."""

import json
from collections.abc import Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.responses import Compiled, Failed
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.formats.code_object import CodeObject
from krepro.formats.yaml_text import key_text
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject
from krepro.model.op import Op


def check_object(
    op: Op, target: str, instance: Instance, compiled: Compiled, code: bytes
) -> BuiltObject | Failed:
    """Return the lock entry of an object that passes every check, or else the reason it fails.

    `code` is the code that was compiled, or the pinned bytes that are recorded in its place.
    """
    if fault := next(_find_spec_faults(instance, compiled.spec), None):
        return Failed(fault)
    try:
        parsed = code_object.read(code)
    except FormatError as error:
        return Failed(f"the compiler's output {error}")
    if violations := list(op.contract.violations(parsed, target, compiled.symbol)):
        return Failed("; ".join(violations))
    built = _create_entry(op, instance, compiled, code, parsed)
    try:
        launches = op.contract.launches(built.kernels, compiled.launches, compiled.spec, target)
    except FormatError as error:
        return Failed(str(error))
    return replace(built, launches=launches)


def _find_spec_faults(instance: Instance, spec: Json) -> Iterator[str]:
    """Yield each way in which a spec contradicts its object's name or table, or cannot be stored."""
    for field, assumed in instance.assumed.items():
        if spec.get(field) != assumed:
            yield (
                f"its name says that {field} is {key_text(assumed)}, but the spec has "
                f"{key_text(spec.get(field))}; set {field} in its row or under `defaults`"
            )
    for field, cell in instance.filter_cells.items():
        if field not in instance.row and spec.get(field, cell) != cell:
            yield (
                f"its table says that {field} is {key_text(cell)}, but `where` only picks rows, so the "
                f"spec has {key_text(spec[field])}; add `rename: {{{field}: {field}}}` or `ignore` it"
            )
    for field, value in spec.items():
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            yield (
                f"the field {field} is {value!a:.60}, which JSON cannot hold, and locks and "
                "descriptors are JSON; use text or None, and convert the value in the builder"
            )


def create_unchecked_entry(op: Op, instance: Instance, compiled: Compiled) -> BuiltObject:
    """Return an object's lock entry without checking it. Its launches are the traced ones."""
    return _create_entry(op, instance, compiled, compiled.code, code_object.read(compiled.code))


def _create_entry(
    op: Op, instance: Instance, compiled: Compiled, code: bytes, parsed: CodeObject
) -> BuiltObject:
    return BuiltObject(
        name=instance.name,
        file=instance.file,
        sha256=sha256(code),
        size=len(code),
        priority=instance.priority,
        row=compiled.row,
        spec=compiled.spec,
        ir_sha256=compiled.ir_sha256,
        inputs=compiled.observation.inputs,
        kernels=op.contract.ordered_kernels(parsed, compiled.symbol),
        gap=compiled.observation.gap,
        features=parsed.features,
        definitions=compiled.definitions if op.producer.binds_spec else None,
        launches=compiled.launches,
    )
