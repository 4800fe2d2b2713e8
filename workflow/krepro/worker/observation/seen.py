"""What was seen of one stretch of a compile: the import, the trace or the code generation."""

from dataclasses import dataclass

from krepro.worker import inputs
from krepro.worker.inputs import Inputs
from krepro.worker.protocol import BuildError, Gap, Json


@dataclass(frozen=True)
class Seen:
    inputs: Inputs = frozenset()
    written: frozenset[str] = frozenset()  # files and folders that the compile made itself
    outside: frozenset[str] = frozenset()  # files that it read from beyond the workspace
    blindness: str | None = None  # why it could not be observed
    fault: str | None = None  # why its result must not be used

    @property
    def gap(self) -> Gap | None:
        if self.blindness:
            return Gap.UNOBSERVED
        return Gap.OUTSIDE if self.outside else None

    def then(self, later: "Seen") -> "Seen":
        """Both stretches as one. Raises if either had a fault, or if they saw different trees."""
        new = {each for each in later.inputs if not is_within(each.path, self.written)}
        outside = {path for path in later.outside if not is_within(path, self.written)}
        both = Seen(
            self.inputs | new,
            self.written | later.written,
            self.outside | outside,
            self.blindness or later.blindness,
        )
        if fault := self.fault or later.fault or _contradiction(both.inputs):
            raise BuildError(fault)
        return both

    def summary(self) -> Json:
        """Its part of a worker's answer."""
        warnings = [
            f"reads {path}, outside the workspace: a change to it will go unnoticed"
            for path in sorted(self.outside)
        ]
        if self.blindness:
            warnings.append(f"was compiled unobserved, as {self.blindness}")
        seen = inputs.to_json(inputs.without_implied(self.inputs))
        return {"seen": seen, "gap": self.gap, "warnings": warnings}


def is_within(path: str, folders: frozenset[str] | set[str]) -> bool:
    return path in folders or not folders.isdisjoint(inputs.parents(path))


def edited(path: str) -> str:
    return f"{path} was edited during the compile; run it again"


def _contradiction(seen: Inputs) -> str | None:
    questions = set()
    for each in sorted(seen):
        is_of_its_own = each.kind in (inputs.Kind.LISTING, inputs.Kind.IMPORT)
        question = (each.path, each.kind if is_of_its_own else None)
        if question in questions:
            return edited(each.path)
        questions.add(question)
    return None
