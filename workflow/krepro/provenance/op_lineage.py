"""Follow ops through a history in which they are renamed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.model import op
from krepro.model.folder import Folder
from krepro.provenance.lineage import Lineages
from krepro.provenance.lock_log import Step
from krepro.provenance.versions import Versions


@dataclass
class OpLineage:
    """One op under all of its paths."""

    paths: list[str] = field(default_factory=list)  # in the order of their last use
    # The commits that changed its locks, oldest first, each with the folders of those locks.
    steps: dict[Step, list[Folder]] = field(default_factory=dict)


def op_lineages(versions: Versions) -> dict[str, OpLineage]:
    """Return, for each path that an op has had, the op that has it or last had it."""
    numbers = Lineages()
    lineages: dict[int, OpLineage] = {}
    paths = set()
    for step in versions.log.steps:
        renames = dict(_renamed_ops(versions, step))
        for old, new in renames.items():
            numbers.rename(old, new)
        # The folders that go come first, so that a renamed op's last path is its new one.
        for folder in sorted(step.edits, key=lambda folder: folder.op_path not in renames):
            path = folder.op_path
            if not any(step.edits[folder].before):
                numbers.add(path)
            lineage = lineages.setdefault(numbers.number_of(path), OpLineage())
            lineage.paths = [*(other for other in lineage.paths if other != path), path]
            lineage.steps.setdefault(step, []).append(folder)
            paths.add(path)
    return {path: lineages[numbers.number_of(path)] for path in sorted(paths)}


def _renamed_ops(versions: Versions, step: Step) -> Iterator[tuple[str, str]]:
    """Yield the path of each op that a commit removed, with the new op that most of its objects are in."""
    removed = {folder for folder, edit in step.edits.items() if edit.after is None}
    if not removed or all(any(edit.before) for edit in step.edits.values()):
        return
    moves = Counter(
        (version.renamed_from.folder.op_path, version.hit.folder.op_path)
        for version in versions.in_step(step, removed)
        if version.renamed_from
    )
    read = versions.log.history.read
    paired: set[str] = set()
    for (old, new), _ in moves.most_common():
        is_gone = read(step.commit_id, f"{old}/{op.FILE}") is None
        is_new = read(step.first_parent, f"{new}/{op.FILE}") is None
        if is_gone and is_new and paired.isdisjoint((old, new)):
            paired |= {old, new}
            yield old, new
