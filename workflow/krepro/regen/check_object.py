"""Check a compiled object against its row and its op's contract, and create its lock entry."""

import json
from collections.abc import Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.common.answers import Compiled, Failed
from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.formats.code_object import CodeObject
from krepro.formats.yaml_text import key_text
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject
from krepro.model.op import Op


def check_object(
    op: Op, target: str, instance: Instance, answer: Compiled, code: bytes
) -> BuiltObject | Failed:
    """Return the lock entry of an object that passes every check, or else the reason it fails.

    `code` is the answer's own code, or the pinned bytes that are recorded in its place.
    """
    if fault := next(_find_spec_faults(instance, answer.spec), None):
        return Failed(fault)
    try:
        parsed = code_object.read(code)
    except FormatError as error:
        return Failed(f"the compiler's output {error}")
    if breaches := list(op.contract.breaches(parsed, target, answer.symbol)):
        return Failed("; ".join(breaches))
    built = _create_entry(op, instance, answer, code, parsed)
    try:
        launches = op.contract.launches(built.kernels, answer.launches, answer.spec, target)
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
    for field, cell in instance.picked_by.items():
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


def create_unchecked_entry(op: Op, instance: Instance, answer: Compiled) -> BuiltObject:
    """Return an object's lock entry without checking it. Its launches are the traced ones."""
    return _create_entry(op, instance, answer, answer.code, code_object.read(answer.code))


def _create_entry(
    op: Op, instance: Instance, answer: Compiled, code: bytes, parsed: CodeObject
) -> BuiltObject:
    return BuiltObject(
        name=instance.name,
        file=instance.file,
        sha256=sha256(code),
        size=len(code),
        priority=instance.priority,
        row=answer.row,
        spec=answer.spec,
        ir_sha256=answer.ir_sha256,
        inputs=answer.observation.inputs,
        kernels=op.contract.ordered_kernels(parsed, answer.symbol),
        gap=answer.observation.gap,
        features=parsed.features,
        definitions=answer.definitions if op.producer.binds_spec else None,
        launches=answer.launches,
    )
