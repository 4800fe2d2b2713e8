"""What was seen of a compile, which is watched in stretches: import, builder and code generation."""

from dataclasses import dataclass

from krepro.common.inputs import Gap, Inputs, Kind
from krepro.worker.errors import BuildError

# A path can be an input of each of these kinds, besides being a file, a folder, a link or absent.
_ADDITIONAL_KINDS = (Kind.LISTING, Kind.IMPORT, Kind.EXACT, Kind.EXIT)


@dataclass(frozen=True)
class Seen:
    """What was seen of one stretch, or of several in a row."""

    inputs: Inputs = frozenset()
    written: frozenset[str] = frozenset()  # files whose content the compile made itself
    left_behind: frozenset[str] = frozenset()  # paths that are new in the workspace
    has_left_files: bool = False  # new or not, and wherever they lie
    hidden: frozenset[str] = frozenset()  # paths that exist, and that it was told do not
    has_read_the_host: bool = False  # as only an earlier release's compile may
    has_tried_the_network: bool = False
    packages: frozenset[str] = frozenset()  # of the toolchain, that it used although unhashed
    places: frozenset[str] = frozenset()  # this machine's folders, whose names it may have learned
    blindness: str | None = None  # why it could not be observed
    fault: str | None = None  # why its result must not be used

    @property
    def gap(self) -> Gap | None:
        if self.blindness:
            return Gap.UNOBSERVED
        return Gap.OUTSIDE if self.has_read_the_host else None

    def then(self, later: "Seen") -> "Seen":
        """Return both stretches as one. Raises if either had a fault, or they saw different trees."""
        both = Seen(
            inputs=self.inputs | {each for each in later.inputs if each.path not in self.written},
            written=self.written | later.written,
            left_behind=self.left_behind | later.left_behind,
            has_left_files=self.has_left_files or later.has_left_files,
            hidden=self.hidden | later.hidden,
            has_read_the_host=self.has_read_the_host or later.has_read_the_host,
            has_tried_the_network=self.has_tried_the_network or later.has_tried_the_network,
            packages=self.packages | later.packages,
            places=self.places | later.places,
            blindness=self.blindness or later.blindness,
        )
        if fault := self.fault or later.fault or _contradiction(both.inputs):
            raise BuildError(fault)
        return both


def edited(path: str) -> str:
    return f"{path} was edited during the compile; run it again"


def _contradiction(seen: Inputs) -> str | None:
    questions = set()
    for each in sorted(seen):
        question = (each.path, each.kind if each.kind in _ADDITIONAL_KINDS else None)
        if question in questions:
            return edited(each.path)
        questions.add(question)
    return None
