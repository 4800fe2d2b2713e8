"""Decide whether a change passes `krepro diff --fail-on`."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from krepro.errors import KreproError
from krepro.model.finding import Code, Finding
from krepro.model.regression import Regression, RegressionKind, is_worse
from krepro.model.repairs import Repair
from krepro.model.spelling import suggest
from krepro.review.acceptances import Acceptance


@dataclass
class Gate:
    """The regressions of the kinds that the gate is for."""

    kinds: Sequence[RegressionKind]
    failing: list[Regression] = field(default_factory=list)
    # Each has the regression as it is now. A regression that took several steps is here for each.
    accepted: list[Acceptance] = field(default_factory=list)

    def findings(self, repair: Repair) -> list[Finding]:
        """Return an error for each regression that nobody has accepted."""
        return [
            Finding(Code.REGRESSION, one.object, one.description, repair) for one in self.failing
        ]


def parse_kinds(names: Sequence[str]) -> list[RegressionKind]:
    """Return the kinds that `--fail-on` names. Raise KreproError for an unknown name, or for none."""
    known = list(map(str, RegressionKind))
    for name in names or [""]:
        if name not in known:
            raise KreproError(
                f"--fail-on takes some of {','.join(known)}, and not {name!r}{suggest(name, known)}"
            )
    return [kind for kind in RegressionKind if kind in names]


def apply_gate(
    kinds: Sequence[RegressionKind],
    regressions: Iterable[Regression],
    acceptances: Iterable[Acceptance],
) -> Gate:
    """Sort the regressions of some kinds into the failing and the accepted ones."""
    by_subject: dict[tuple[str, RegressionKind, str | None], list[Acceptance]] = {}
    for acceptance in acceptances:
        by_subject.setdefault(_subject_of(acceptance.regression), []).append(acceptance)

    gate = Gate(kinds)
    for regression in regressions:
        if regression.kind not in kinds:
            continue
        steps = _find_steps(regression, by_subject.get(_subject_of(regression), []))
        gate.accepted += [Acceptance(regression, step.reason, step.file) for step in steps]
        if not steps:
            gate.failing.append(regression)
    return gate


def _find_steps(regression: Regression, acceptances: list[Acceptance]) -> list[Acceptance]:
    """Return the fewest acceptances that lead from a regression's start to its end, or none."""
    start = regression.before, regression.old_interface
    chains = deque(
        [one]
        for one in acceptances
        if (one.regression.before, one.regression.old_interface) == start
    )
    used = {chain[0] for chain in chains}
    while chains:
        chain = chains.popleft()
        last = chain[-1].regression
        if _reaches_end(last, regression):
            return chain
        for one in acceptances:
            if one not in used and _can_follow(last, one.regression):
                used.add(one)
                chains.append([*chain, one])
    return []


def _reaches_end(step: Regression, regression: Regression) -> bool:
    """Return whether an accepted step goes at least as far as a regression."""
    if regression.kind is RegressionKind.ABI:
        return step.new_interface == regression.new_interface
    if step.after is None or regression.after is None:
        return (step.after, step.change) == (regression.after, regression.change)
    return not is_worse(regression.kind, step.after, regression.after)


def _can_follow(step: Regression, later: Regression) -> bool:
    """Return whether a later step starts within what a step has accepted."""
    if step.kind is RegressionKind.ABI:
        return later.old_interface == step.new_interface
    if step.after is None or later.before is None:
        return False
    return not is_worse(step.kind, step.after, later.before)


def _subject_of(regression: Regression) -> tuple[str, RegressionKind, str | None]:
    return regression.object, regression.kind, regression.kernel
