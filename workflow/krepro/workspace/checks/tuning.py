"""Is a folder's tuning still true of its objects?"""

import posixpath
from collections.abc import Iterator

from krepro.model import tuning
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.op import Op
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace


def reference_digest(workspace: Workspace, op: Op) -> str | None:
    return op.reference and workspace.source_digest(posixpath.normpath(f"{op.path}/{op.reference}"))


def check_tuning(workspace: Workspace, folder: Folder, lock: Lock | None) -> Iterator[Finding]:
    """No regeneration mends what it finds, so it is no part of a folder's survey."""
    op = workspace.ops[folder.op_path]
    recorded = op.tunings.get(folder.target)
    if lock is None or not (recorded or op.ships_only_winners):
        return
    path = op.tuning_file(folder.target)
    again = command("krepro", "tune", "--ops", folder.op_path, "--targets", folder.target)
    requests = tuning.requests_in(lock, op.knob_fields)
    timings = recorded.timings if recorded else {}
    candidates = {built.name for request in requests for built in request}
    won = tuning.winners(timings, requests)
    settled = {built.name for request in won.values() for built in request}

    changed = sorted(candidates & timings.keys() - tuning.current(timings, requests).keys())
    repair = Advice(f"run `{again}` on that GPU, or delete {path}")
    if recorded and (failed := sorted(op.failed_candidates(folder.target, lock))):
        message = f"{', '.join(failed[:3])} gave wrong results on {recorded.device}"
        advice = Advice(f"mend the kernel or remove the row, regenerate, and run `{again}`")
        yield Finding(Code.NUMERICS_FAILED, path, message, advice)
    elif recorded and changed:
        others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        message = f"{changed[0]}{others} changed after being timed on {recorded.device}"
        yield Finding(Code.TUNING_STALE, path, message, repair)
    elif recorded and (wrong := sorted(won.keys() ^ settled.intersection(recorded.winners))):
        message = f"has `winners` that disagree with its timings about {wrong[0]}"
        yield Finding(Code.TUNING_STALE, path, message, repair)
    elif len(won) < len(requests):
        message = f"has no winner for {len(requests) - len(won)} of {len(requests)} requests"
        yield warning(Code.NOT_TUNED, path, message, Advice(f"run `{again}` on a GPU"))
    elif recorded and recorded.reference_sha256 not in (None, reference_digest(workspace, op)):
        message = "was timed with another version of the reference"
        yield warning(Code.NOT_TUNED, path, message, Advice(f"run `{again}` on that GPU"))
