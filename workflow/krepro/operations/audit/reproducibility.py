"""Rebuild recorded objects from a copy of the whole tree, under other conditions than before."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from krepro.model.finding import Finding
from krepro.model.workspace import Workspace
from krepro.operations.history.copies import aside
from krepro.operations.history.recompile import inputs_of, mismatch_of, recompile, requests_in
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit
from krepro.operations.survey.folders import FolderState

# Time zone, locale and umask, by round. Each round also has a path and an order of its own.
_CONDITIONS = (
    ({"TZ": "LINT-14", "LC_ALL": "POSIX"}, 0o077),
    ({"TZ": "AOE+12", "LC_ALL": "tr_TR.UTF-8"}, 0o002),
)


@dataclass(frozen=True)
class Sample:
    count: int | None  # None is every object
    seed: int
    rounds: int = 1


def choose(workspace: Workspace, states: Sequence[FolderState], sample: Sample) -> list[Hit]:
    """Stale, pinned and imported objects are left out: each is a finding already."""
    hits = [
        Hit(state.folder, built, state.record, None)
        for state in states
        for _, built in sorted(state.current.items())
        if state.record
        and state.record.recipe.producer != "prebuilt"
        and not workspace.ops[state.folder.op_path].is_pinned(state.folder.target, built)
    ]
    return random.Random(sample.seed).sample(hits, min(sample.count or len(hits), len(hits)))


def check_reproducible(
    workspace: Workspace, hits: list[Hit], sample: Sample, progress: Callable[[str], None]
) -> Iterator[Finding]:
    history, failed = History(workspace), set()
    for number in range(sample.rounds):
        remaining = [hit for hit in hits if hit.label not in failed]
        random.Random(f"{sample.seed} {number}").shuffle(remaining)
        remaining.sort(
            key=lambda hit: hit.folder, reverse=True
        )  # a folder's objects share an import
        with aside(history, None, {hit.folder.op_path for hit in remaining}) as copy:
            copy.fill(inputs_of(remaining))
            outcomes = recompile(copy, requests_in(copy, remaining, None), *_CONDITIONS[number % 2])
            for done, (hit, outcome) in enumerate(outcomes, start=1):
                mismatch = mismatch_of(history, hit, outcome)
                progress(
                    f"[{done}/{len(remaining)}] {'DIFFERS' if mismatch else 'same'} {hit.label}"
                )
                if mismatch:
                    failed.add(hit.label)
                    lines = [*mismatch.differences, *(f"kept {path}" for path in mismatch.kept)]
                    message = (
                        f"came out differently in round {number + 1}. If it does so after the repair too, "
                        "mend the kernel or list it under `pinned` in op.yaml"
                    )
                    path, repair = (
                        f"{hit.folder.path}/{hit.built.file}",
                        f"{hit.folder.regen_command} fresh=true",
                    )
                    yield Finding("rebuild-differs", path, "\n    ".join([message, *lines]), repair)
