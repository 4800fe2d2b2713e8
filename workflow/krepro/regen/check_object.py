"""Hold a compiled object to its op's contract, and make its entry for the lock."""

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


def examine(
    op: Op, target: str, instance: Instance, answer: Compiled, code: bytes
) -> BuiltObject | Failed:
    if fault := next(_spec_faults(instance, answer.spec), None):
        return Failed(fault)
    try:
        parsed = code_object.read(code)
    except FormatError as error:
        return Failed(f"the compiler's output {error}")
    if breaches := list(op.contract.breaches(parsed, target, answer.symbol)):
        return Failed("; ".join(breaches))
    built = _as_built(op, instance, answer, code, parsed)
    try:
        launches = op.contract.launches(built.kernels, answer.launches, answer.spec, target)
    except FormatError as error:
        return Failed(str(error))
    return replace(built, launches=launches)


def _spec_faults(instance: Instance, spec: Json) -> Iterator[str]:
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
                f"the field {field} is {value!a:.60}, which JSON cannot hold, and so no lock or "
                "descriptor; make it text or None, and convert that in the builder"
            )


def as_built(op: Op, instance: Instance, answer: Compiled, code: bytes) -> BuiltObject:
    """Unchecked, and with its launches as they were traced."""
    return _as_built(op, instance, answer, code, code_object.read(code))


def _as_built(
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
