"""Find the folders that have something to tune, and record their timings in tuning files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from krepro.model import params, tuning, tuning_file
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.repairs import Advice
from krepro.model.shipping import Derived
from krepro.model.tuning import Request
from krepro.model.tuning_file import Timing, Tuning
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present, write_atomically
from krepro.workspace.folder_state import inspect_folder


@dataclass(frozen=True)
class TunableFolder:
    """A current folder, with its requests that have more than one candidate."""

    op: Op
    folder: Folder
    requests: list[Request]
    # The SHA-256 of each candidate that gave wrong results, by name. It starts as the tuning file
    # has it, and a run on the GPU adds and removes names.
    failed: dict[str, str]

    @property
    def candidates(self) -> list[BuiltObject]:
        """The candidates of all requests."""
        candidates = []
        for request in self.requests:
            candidates += request
        return candidates

    @property
    def tuning_path(self) -> str:
        """The path of the folder's tuning file, relative to the workspace."""
        return self.op.tuning_file(self.folder.target)

    def reusable_timings(self, device: str, reference_sha256: str | None) -> dict[str, Timing]:
        """Return the recorded timings that can be compared with new timings, by candidate.

        A timing is reusable if it was taken on the same device, with the same reference, and its
        candidate has not changed since.
        """
        recorded = self.op.tunings.get(self.folder.target)
        if recorded is None:
            return {}
        if recorded.device != device or recorded.reference_sha256 != reference_sha256:
            return {}
        return tuning.current_timings(recorded.timings, self.requests)

    def write_timings(
        self,
        workspace: Workspace,
        device: str,
        reference_sha256: str | None,
        timings: Mapping[str, Timing],
    ) -> tuple[str, ...]:
        """Write the folder's tuning file, and return the names of the winners."""
        winners = tuple(tuning.find_winners(timings, self.requests))
        content = tuning_file.write(Tuning(device, reference_sha256, winners, timings, self.failed))
        path = workspace.root / self.tuning_path
        if content != read_if_present(path):
            write_atomically(path, content)
        return winners


@dataclass
class TuningSummary:
    """A summary of what `krepro tune` did."""

    requests: int = 0
    winners: list[str] = field(default_factory=list)  # as `<folder>/<name>`
    measured: int = 0  # the number of new timings
    reused: int = 0  # the number of recorded timings that were kept
    files: list[str] = field(default_factory=list)  # the tuning files
    findings: list[Finding] = field(default_factory=list)

    def add_folder(self, tunable: TunableFolder, winners: Iterable[str]) -> None:
        """Add a folder's requests, winners and tuning file."""
        self.requests += len(tunable.requests)
        self.winners += sorted(f"{tunable.folder.path}/{name}" for name in winners)
        self.files.append(tunable.tuning_path)


def find_tunable_folders(
    workspace: Workspace, folders: Iterable[Folder], summary: TuningSummary, arch: str | None = None
) -> list[TunableFolder]:
    """Return the folders that have something to tune, and add any problems to `summary`.

    A stale folder gives findings instead, because its objects are about to be replaced. `arch` only
    goes into the message that there is nothing to tune.
    """
    tunables = []
    for folder in folders:
        op = workspace.ops[folder.op_path]
        if not (op.engine.knobs and isinstance(op.form, Derived)):
            continue
        state = inspect_folder(workspace, folder, with_data=False)
        errors = errors_in(state.findings)
        summary.findings += errors
        if errors or state.lock is None:
            continue
        requests = tuning.find_requests(state.lock, op.knob_fields)
        if requests:
            failed = op.failed_candidates(folder.target, state.lock)
            tunables.append(TunableFolder(op, folder, requests, failed))

    if not (tunables or summary.findings):
        rows = f"rows for {arch}" if arch else "rows"
        message = f"no selected op has {rows} that differ only in its `engine.knobs`"
        advice = Advice(
            "list the fields to tune under `engine.knobs` in op.yaml, and give them several values"
        )
        summary.findings.append(Finding(Code.NOTHING_TO_CHECK, params.FILE, message, advice))
    return tunables
