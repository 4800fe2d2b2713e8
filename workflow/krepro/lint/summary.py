"""Turn violations into findings, and sum up a run of lint."""

from dataclasses import dataclass, field

from krepro.lint.runs import Result
from krepro.lint.violation import Violation, ViolationKind
from krepro.model.finding import Code, CodeSite, Finding
from krepro.model.left_out import LeftOut
from krepro.model.repairs import Advice

_CODES = {
    ViolationKind.WAIT: Code.LINT_WAIT,
    ViolationKind.HAZARD: Code.LINT_HAZARD,
    ViolationKind.ERRATUM: Code.LINT_ERRATUM,
    ViolationKind.RESOURCES: Code.LINT_RESOURCES,
    ViolationKind.NOT_CHECKED: Code.LINT_NOT_CHECKED,
    ViolationKind.UNREADABLE: Code.LINT_UNREADABLE,
}


@dataclass(frozen=True)
class Accepted:
    """A finding that its op accepts."""

    finding: Finding
    reason: str


@dataclass
class LintSummary:
    """The outcome of linting some objects. Each object counts as clean, faulty or not checked."""

    clean: int = 0
    faulty: int = 0  # it breaks a rule, even if that is accepted or only a warning
    not_checked: int = 0  # it breaks none in the part that could be checked
    cached: int = 0
    left_out: LeftOut = field(default_factory=LeftOut)  # of the given files and folders
    findings: list[Finding] = field(default_factory=list)
    accepted: list[Accepted] = field(default_factory=list)

    @property
    def objects(self) -> int:
        """The number of objects."""
        return self.clean + self.faulty + self.not_checked

    def count(self, result: Result) -> str:
        """Count one object, and return the text for its line of progress."""
        self.cached += result.is_cached
        kinds = {violation.kind for violation in result.violations}
        if kinds - {ViolationKind.NOT_CHECKED, ViolationKind.UNREADABLE}:
            self.faulty += 1
            return "FAULTY"
        if kinds:
            self.not_checked += 1
            return "not checked"
        self.clean += 1
        return "clean"


def finding_for(violation: Violation, path: str, entry: str | None = None) -> Finding:
    """Return the error for a violation in a file, or in the archive entry `entry` of a file."""
    member = ", ".join(filter(None, [entry, violation.variant])) or None
    where = ", ".join(filter(None, [member, violation.kernel]))
    message = f"in {where}, {violation.message}" if where else violation.message
    place, cause = violation.place, violation.cause
    site = CodeSite(
        rule=violation.rule,
        member=member,
        kernel=violation.kernel,
        address=place.address if place else None,
        instruction=place.text if place and place.text else None,
        cause_address=cause.address if cause else None,
        cause_instruction=cause.text if cause else None,
    )
    return Finding(_CODES[violation.kind], path, message, Advice(violation.repair), site=site)
