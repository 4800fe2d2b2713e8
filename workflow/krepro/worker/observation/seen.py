"""What was seen of a compile, which is watched in stretches: import, builder and code generation."""

from dataclasses import dataclass

from krepro.common import inputs
from krepro.common.answers import Observation
from krepro.common.inputs import Gap, Inputs
from krepro.worker.errors import BuildError


@dataclass(frozen=True)
class Seen:
    """What was seen of one stretch, or of several in a row."""

    inputs: Inputs = frozenset()
    written: frozenset[str] = frozenset()  # files whose content the compile made itself
    created: frozenset[str] = frozenset()  # those that it had looked for, and has left behind
    outside: frozenset[str] = frozenset()  # files that it read from beyond the workspace
    has_left_files: bool = False
    blindness: str | None = None  # why it could not be observed
    fault: str | None = None  # why its result must not be used

    @property
    def gap(self) -> Gap | None:
        if self.blindness:
            return Gap.UNOBSERVED
        if self.outside:
            return Gap.OUTSIDE
        return Gap.CREATED if self.created else None

    def then(self, later: "Seen") -> "Seen":
        """Both stretches as one. Raises if either had a fault, or if they saw different trees."""
        both = Seen(
            inputs=self.inputs | {each for each in later.inputs if each.path not in self.written},
            written=self.written | later.written,
            created=self.created | later.created,
            outside=self.outside | (later.outside - self.written),
            has_left_files=self.has_left_files or later.has_left_files,
            blindness=self.blindness or later.blindness,
        )
        if fault := self.fault or later.fault or _contradiction(both.inputs):
            raise BuildError(fault)
        return both

    def observation(self) -> Observation:
        """What the pipeline is told of it."""
        warnings = []
        for path in sorted(self.outside):
            warnings.append(
                f"reads {path}, outside the workspace: a change to it will go unnoticed"
            )
        for path in sorted(self.created):
            warnings.append(f"made its own input {path}; commit it")
        if self.blindness:
            warnings.append(f"was compiled unobserved, as {self.blindness}")
        return Observation(inputs.without_implied(self.inputs), self.gap, tuple(warnings))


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
