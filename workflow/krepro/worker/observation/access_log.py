"""The record of what a compile accessed.

A compile is observed in three phases: the import of the source, the builder, and code generation.
Each phase gets its own log, and the logs are then combined.
"""

from dataclasses import dataclass

from krepro.common.inputs import Gap, Inputs, Kind
from krepro.worker.errors import BuildError

# A path can be an input of each of these kinds, besides being a file, a folder, a link or absent.
_ADDITIONAL_KINDS = (Kind.LISTING, Kind.IMPORT, Kind.EXACT, Kind.EXIT)


@dataclass(frozen=True)
class AccessLog:
    """What a compile accessed during one phase, or during several consecutive phases."""

    inputs: Inputs = frozenset()
    written: frozenset[str] = frozenset()  # files whose whole content the compile wrote
    left_behind: frozenset[str] = frozenset()  # paths that are new in the workspace
    has_left_files: bool = False  # whether any file that it wrote still exists, in any place
    hidden: frozenset[str] = frozenset()  # existing paths that were reported to it as missing
    has_read_the_host: bool = False  # only possible when an earlier release's object is rebuilt
    has_tried_the_network: bool = False
    unhashed_packages: frozenset[str] = frozenset()  # toolchain packages used, but not hashed first
    local_paths: frozenset[str] = frozenset()  # this machine's folders, whose names it may know
    unobserved_reason: str | None = None  # why the compile could not be observed
    error: str | None = None  # why the compile's result must not be used

    @property
    def gap(self) -> Gap | None:
        """The reason why the object may depend on more than `inputs`, or None."""
        if self.unobserved_reason:
            return Gap.UNOBSERVED
        return Gap.OUTSIDE if self.has_read_the_host else None

    def then(self, later: "AccessLog") -> "AccessLog":
        """Return this log combined with the log of the next phase.

        Raise BuildError if either log has an error, or if an input changed between the phases.
        """
        later_inputs = {item for item in later.inputs if item.path not in self.written}
        combined = AccessLog(
            inputs=self.inputs | later_inputs,
            written=self.written | later.written,
            left_behind=self.left_behind | later.left_behind,
            has_left_files=self.has_left_files or later.has_left_files,
            hidden=self.hidden | later.hidden,
            has_read_the_host=self.has_read_the_host or later.has_read_the_host,
            has_tried_the_network=self.has_tried_the_network or later.has_tried_the_network,
            unhashed_packages=self.unhashed_packages | later.unhashed_packages,
            local_paths=self.local_paths | later.local_paths,
            unobserved_reason=self.unobserved_reason or later.unobserved_reason,
        )
        if error := self.error or later.error:
            raise BuildError(error)
        _require_consistent(combined.inputs)
        return combined


def edited_message(path: str) -> str:
    """Return the error message for an input that changed while the compile ran."""
    return f"{path} was edited during the compile; run it again"


def _require_consistent(inputs: Inputs) -> None:
    """Raise BuildError if the same fact about a path was recorded with two different values."""
    facts = set()
    for path, kind, _ in sorted(inputs):
        fact = (path, kind if kind in _ADDITIONAL_KINDS else None)
        if fact in facts:
            raise BuildError(edited_message(path))
        facts.add(fact)
