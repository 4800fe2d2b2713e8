"""Cut the objects to compile into Snakemake jobs.

A job for each object would spend more time in Snakemake and in importing the compiler than in
compiling. A job for each folder would leave cores idle. So the batches start large and shrink: each
takes a share of what is left, and the small ones at the end fill the gaps.
"""

from collections.abc import Sequence

from krepro.operations.regenerate.plan import Plan
from krepro.toolchain.client import Request

# Costs are in bytes of code object, which compile time follows closely enough.
_TYPICAL_COST = 8_000
_SMALLEST_BATCH = 12 * _TYPICAL_COST
_SHARE_OF_A_CORE = 0.5


def cut(costs: Sequence[float], cores: int) -> list[range]:
    """Consecutive ranges of `costs`, in the order in which they should start."""
    remaining = total = sum(costs)
    if cores == 1:
        return [range(len(costs))] if costs else []
    smallest = min(_SMALLEST_BATCH, max(total / cores, 2 * _TYPICAL_COST))
    batches, start, filled = [], 0, 0.0
    for position, cost in enumerate(costs, start=1):
        filled += cost
        if filled >= max(smallest, remaining * _SHARE_OF_A_CORE / cores) or position == len(costs):
            batches.append(range(start, position))
            start, remaining, filled = position, remaining - filled, 0.0
    return batches


def batches_of(plan: Plan, cores: int) -> list[list[Request]]:
    """Dear folders come first, so that a long compile never starts last."""
    costed = []
    for each in plan.folders:
        recorded = each.state.record.objects if each.state.record else {}
        mean = sum(built.size for built in recorded.values()) / len(recorded) if recorded else None
        costed.append(
            [
                (recorded[r.name].size if r.name in recorded else mean or _TYPICAL_COST, r)
                for r in each.requests
            ]
        )
    costed.sort(key=lambda folder: -sum(cost for cost, _ in folder) / max(len(folder), 1))
    flat = [item for folder in costed for item in folder]
    return [[flat[n][1] for n in span] for span in cut([cost for cost, _ in flat], cores)]
