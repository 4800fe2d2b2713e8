"""Hold a case's launches to those that are recorded for the object."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import SupportsIndex

from krepro.authoring import numerics
from krepro.common.expression import names_in, substituted
from krepro.common.kernel import Kernel
from krepro.common.launch import SCALAR_BYTES, Launch, fixed_block, fixed_lds, is_integer
from krepro.worker.errors import BuildError


def as_recorded(
    case: Sequence[numerics.Launch], kernels: Sequence[Kernel], recorded: Sequence[Launch]
) -> list[numerics.Launch]:
    """With the block and the dynamic LDS filled in. A case may leave a kernel out."""
    completed = []
    places: dict[int, None] = {}  # among the recorded, by their first use
    for launch in case:
        kernel = kernels[launch.kernel]
        candidates = {at: each for at, each in enumerate(recorded) if each.symbol == kernel.symbol}
        worked_out = {at: _for_these_arguments(each, launch) for at, each in candidates.items()}
        fitting = [at for at, each in worked_out.items() if not any(_differences(launch, each))]
        if candidates and not fitting:
            difference = next(_differences(launch, worked_out[min(candidates)]))
            raise BuildError(f"the case launches {kernel.symbol} {difference}")
        its = Launch(kernel.symbol)
        if fitting:
            place = next((at for at in fitting if at not in places), fitting[0])
            places[place] = None
            its = worked_out[place]
        completed.append(_completed(launch, its, kernel))
    if list(places) != sorted(places):
        order = ", ".join(each.symbol for each in recorded)
        raise BuildError(f"the case launches the kernels in another order than {order}")
    return completed


def _for_these_arguments(recorded: Launch, launch: numerics.Launch) -> Launch:
    values = dict(launch.host or {})
    for parameter, argument in zip(recorded.parameters or (), launch.arguments, strict=False):
        at = 0
        for name, kind in parameter.values.items():
            size = SCALAR_BYTES[kind]
            if is_integer(kind) and isinstance(argument, bytes):
                values[name] = int.from_bytes(
                    argument[at : at + size], "little", signed=kind[0] == "i"
                )
            elif is_integer(kind) and isinstance(argument, SupportsIndex):
                values[name] = operator.index(argument)
            at += size
    return recorded.mapped(lambda each: substituted(each, values))


def _differences(launch: numerics.Launch, recorded: Launch) -> Iterator[str]:
    if recorded.condition == 0:
        yield "with arguments for which its launcher does not"
    given = {
        "grid": launch.grid,
        "block": launch.block,
        "dynamic_lds": None if launch.dynamic_lds is None else (launch.dynamic_lds,),
    }
    for name, ours in given.items():
        theirs = recorded.parts[name]
        if theirs is None:
            continue
        if missing := set().union(*map(names_in, theirs)):
            yield f"without {min(missing)}, which its {name} needs; give that in Launch.host"
        elif ours is not None and tuple(ours) != theirs:
            sizes = [", ".join(map(str, part)) for part in (ours, theirs)]
            yield f"with the {name} {sizes[0]}, but its recorded launch gives {sizes[1]}"


def _completed(launch: numerics.Launch, recorded: Launch, kernel: Kernel) -> numerics.Launch:
    """With no block known at all, the largest is the one that the first release ran."""
    x, y, z = launch.block or fixed_block(recorded) or kernel.block or (kernel.most_threads, 1, 1)
    return replace(launch, block=(x, y, z), dynamic_lds=launch.dynamic_lds or fixed_lds(recorded))
