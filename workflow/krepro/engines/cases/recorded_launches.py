"""Check a case's launches against the launches that the object's lock records."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import SupportsIndex

from krepro.authoring import numerics
from krepro.common.expression import names_in, substitute
from krepro.common.kernel import Kernel
from krepro.common.launch import (
    NO_CLUSTER,
    SCALAR_BYTES,
    Launch,
    fixed_block,
    fixed_lds,
    is_integer,
)
from krepro.engines.interface import CannotRunError
from krepro.worker.errors import BuildError


def complete_from_record(
    launches: Sequence[numerics.Launch], kernels: Sequence[Kernel], recorded: Sequence[Launch]
) -> list[numerics.Launch]:
    """Return a case's launches with the block and the dynamic LDS filled in from the record.

    Raises BuildError if a launch contradicts the record, if the launches are in another order, or
    if a block is not known. A case may leave out some of the recorded launches.
    Raises CannotRunError if a record has clusters.
    """
    completed = []
    used: list[int] = []  # indices into `recorded`, in the order of their first use
    for launch in launches:
        kernel = kernels[launch.kernel]
        matches = _find_matches(launch, kernel, recorded)
        if matches:
            # A kernel may be recorded several times, so prefer a record that is not yet used.
            unused = [index for index in matches if index not in used]
            if unused:
                used.append(unused[0])
                record = matches[unused[0]]
            else:
                record = matches[min(matches)]
        else:
            record = Launch(kernel.symbol)  # Nothing is recorded for this kernel.
        if record.cluster not in (None, NO_CLUSTER):
            sizes = ", ".join(map(str, record.cluster or ()))
            raise CannotRunError(
                f"{kernel.symbol} is launched in clusters of {sizes} workgroups, which no engine can do"
            )
        completed.append(_fill_defaults(launch, record, kernel))
    if used != sorted(used):
        order = ", ".join(record.symbol for record in recorded)
        raise BuildError(
            f"the case launches the kernels in another order than the recorded one, which is {order}"
        )
    return completed


def _find_matches(
    launch: numerics.Launch, kernel: Kernel, recorded: Sequence[Launch]
) -> dict[int, Launch]:
    """Return the evaluated records that a launch agrees with, by their index in `recorded`.

    The result is empty if the kernel has no record. If it has records and the launch agrees with
    none of them, this raises BuildError.
    """
    matches = {}
    differences = []
    for index, record in enumerate(recorded):
        if record.symbol != kernel.symbol:
            continue
        evaluated = _evaluate_record(record, launch)
        difference = _describe_difference(launch, evaluated)
        if difference is None:
            matches[index] = evaluated
        else:
            differences.append(difference)
    if differences and not matches:
        raise BuildError(f"the case launches {kernel.symbol} {differences[0]}")
    return matches


def _evaluate_record(record: Launch, launch: numerics.Launch) -> Launch:
    """Return a record with a launch's integer arguments and host values put into its expressions."""
    values = dict(launch.host or {})
    for parameter, argument in zip(record.parameters or (), launch.arguments, strict=False):
        offset = 0
        for name, kind in parameter.values.items():
            size = SCALAR_BYTES[kind]
            if is_integer(kind) and isinstance(argument, bytes):
                member = argument[offset : offset + size]
                values[name] = int.from_bytes(member, "little", signed=kind.startswith("i"))
            elif is_integer(kind) and isinstance(argument, SupportsIndex):
                values[name] = operator.index(argument)
            offset += size
    return record.mapped(lambda expression: substitute(expression, values))


def _describe_difference(launch: numerics.Launch, record: Launch) -> str | None:
    """Describe how a launch differs from an evaluated record, or return None if they agree.

    The description continues the sentence "the case launches <kernel> ...".
    """
    if record.condition == 0:
        return "with arguments for which its recorded launch does not start it"
    given_parts = {
        "grid": launch.grid,
        "block": launch.block,
        "dynamic_lds": None if launch.dynamic_lds is None else (launch.dynamic_lds,),
    }
    for part, given in given_parts.items():
        expected = record.parts[part]
        if expected is None:
            continue
        missing = set().union(*map(names_in, expected))
        if missing:
            return (
                f"without {min(missing)}, which its {part} needs; give that in `Launch(host=...)`"
            )
        if given is not None and tuple(given) != expected:
            given_text = ", ".join(map(str, given))
            expected_text = ", ".join(map(str, expected))
            return f"with the {part} {given_text}, but its recorded launch gives {expected_text}"
    return None


def _fill_defaults(launch: numerics.Launch, record: Launch, kernel: Kernel) -> numerics.Launch:
    """Return a launch with its block and its dynamic LDS set.

    `kernel.block` is the only block that the kernel accepts. A version 1 lock records no launches,
    but gives every kernel a block.
    """
    block = launch.block or fixed_block(record) or kernel.block
    if block is None and kernel.most_threads == kernel.wave_size:
        block = (kernel.wave_size, 1, 1)  # A kernel limited to one wave is meant to run as one.
    if block is None:
        raise BuildError(
            f"the case launches {kernel.symbol} without a block, and none is recorded; "
            "give `Launch(block=...)`, or declare `block` under `kernels` in op.yaml"
        )
    x, y, z = block
    return replace(launch, block=(x, y, z), dynamic_lds=launch.dynamic_lds or fixed_lds(record))
