"""Decide whether a change passes `krepro diff --fail-on`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from krepro.errors import KreproError
from krepro.model.finding import Code, Finding
from krepro.model.regression import Kind, Regression
from krepro.model.repairs import Repair
from krepro.model.spelling import suggest
from krepro.review.acceptances import Acceptance


@dataclass
class Gate:
    """The regressions of the kinds that the gate is for."""

    kinds: Sequence[Kind]
    failing: list[Regression] = field(default_factory=list)
    accepted: list[Acceptance] = field(
        default_factory=list
    )  # each with the regression as it is now

    def findings(self, repair: Repair) -> list[Finding]:
        """Return an error for each regression that nobody has accepted."""
        return [
            Finding(Code.REGRESSION, one.object, one.description, repair) for one in self.failing
        ]


def parse_kinds(names: Sequence[str]) -> list[Kind]:
    """Return the kinds that `--fail-on` names. Raise KreproError for an unknown name, or for none."""
    known = list(map(str, Kind))
    for name in names or [""]:
        if name not in known:
            raise KreproError(
                f"--fail-on takes some of {','.join(known)}, and not {name!r}{suggest(name, known)}"
            )
    return [kind for kind in Kind if kind in names]


def apply_gate(
    kinds: Sequence[Kind], regressions: Iterable[Regression], acceptances: Iterable[Acceptance]
) -> Gate:
    """Sort the regressions of some kinds into the failing and the accepted ones.

    An acceptance does not cover a number that has since got worse still, or another change of the ABI.
    """
    by_subject: dict[tuple[str, Kind, str | None], list[Acceptance]] = {}
    for acceptance in acceptances:
        by_subject.setdefault(_subject_of(acceptance.regression), []).append(acceptance)

    gate = Gate(kinds)
    for regression in regressions:
        if regression.kind not in kinds:
            continue
        for acceptance in by_subject.get(_subject_of(regression), ()):
            if regression.is_no_worse_than(acceptance.regression):
                gate.accepted.append(Acceptance(regression, acceptance.reason, acceptance.file))
                break
        else:
            gate.failing.append(regression)
    return gate


def _subject_of(regression: Regression) -> tuple[str, Kind, str | None]:
    return regression.object, regression.kind, regression.kernel
