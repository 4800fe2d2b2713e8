"""Check that a folder's tuning results still apply to its objects."""

import itertools
import posixpath
from collections.abc import Iterable, Iterator

from krepro.model import tuning
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace


def reference_digest(workspace: Workspace, op: Op) -> str | None:
    """Return the digest of an op's numerics reference file, or None if the op has none."""
    if not op.reference:
        return None
    return workspace.source_digest(posixpath.normpath(f"{op.path}/{op.reference}"))


def check_tuning(workspace: Workspace, folder: Folder, lock: Lock | None) -> Iterator[Finding]:
    """Yield the most serious problem of a folder's tuning, if it has any.

    This check is not part of `inspect_folder`, because a regeneration cannot fix what it finds.
    """
    op = workspace.ops[folder.op_path]
    recorded = op.tunings.get(folder.target)
    if lock is None or not (recorded or op.ships_only_winners):
        return
    path = op.tuning_file(folder.target)
    tune = command("krepro", "tune", "--ops", folder.op_path, "--targets", folder.target)
    requests = tuning.find_requests(lock, op.knob_fields)
    timings = recorded.timings if recorded else {}
    winners = tuning.find_winners(timings, requests)

    if recorded:
        if failed := sorted(op.failed_candidates(folder.target, lock)):
            message = f"{', '.join(failed[:3])} gave wrong results on {recorded.device}"
            advice = Advice(f"fix the kernel or remove the row, regenerate, and run `{tune}`")
            yield Finding(Code.NUMERICS_FAILED, path, message, advice)
            return

        tune_again = Advice(f"run `{tune}` on that GPU, or delete {path}")
        timed = _candidate_names(requests) & timings.keys()
        if changed := sorted(timed - tuning.current_timings(timings, requests).keys()):
            others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
            message = f"{changed[0]}{others} changed after being timed on {recorded.device}"
            yield Finding(Code.TUNING_STALE, path, message, tune_again)
            return

        # Only the requests that the timings decide can contradict the list of winners.
        listed_winners = _candidate_names(winners.values()).intersection(recorded.winners)
        if disputed := sorted(winners.keys() ^ listed_winners):
            message = f"has `winners` that disagree with its timings about {disputed[0]}"
            yield Finding(Code.TUNING_STALE, path, message, tune_again)
            return

    if len(winners) < len(requests):
        message = f"has no winner for {len(requests) - len(winners)} of {len(requests)} requests"
        yield warning(Code.NOT_TUNED, path, message, Advice(f"run `{tune}` on a GPU"))
    elif recorded and recorded.reference_sha256 not in (None, reference_digest(workspace, op)):
        message = "was timed with another version of the reference"
        yield warning(Code.NOT_TUNED, path, message, Advice(f"run `{tune}` on that GPU"))


def _candidate_names(requests: Iterable[Iterable[BuiltObject]]) -> set[str]:
    return {built.name for built in itertools.chain.from_iterable(requests)}
