"""A problem that a check found. docs/checks.md lists the codes, which are stable."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from krepro.common import Json


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    path: str
    message: str
    repair: str  # a shell command wherever one will do
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}] {self.path}: {self.message}"

    def to_json(self) -> Json:
        return asdict(self)


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]
