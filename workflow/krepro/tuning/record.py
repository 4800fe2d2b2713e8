"""The folders that have something to tune, and writing what was found for each."""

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


@dataclass
class Tuned:
    """How `krepro tune` went."""

    requests: int = 0
    winners: list[str] = field(default_factory=list)  # as `<folder>/<name>`
    measured: int = 0
    reused: int = 0
    files: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Contest:
    """One current folder's requests."""

    op: Op
    folder: Folder
    requests: list[Request]
    failed: dict[str, str]  # as the tuning file has it. A run on the GPU adds and removes names

    @property
    def candidates(self) -> list[BuiltObject]:
        return [built for request in self.requests for built in request]

    def still_true(self, device: str, reference_sha256: str | None) -> dict[str, Timing]:
        """The recorded timings that new ones can be compared with."""
        recorded = self.op.tunings.get(self.folder.target)
        if recorded is None or (recorded.device, recorded.reference_sha256) != (
            device,
            reference_sha256,
        ):
            return {}
        return tuning.current(recorded.timings, self.requests)

    def record(
        self,
        workspace: Workspace,
        device: str,
        reference_sha256: str | None,
        timings: Mapping[str, Timing],
    ) -> tuple[str, ...]:
        """Returns the winners."""
        won = tuple(tuning.winners(timings, self.requests))
        content = tuning_file.write(Tuning(device, reference_sha256, won, timings, self.failed))
        path = workspace.root / self.op.tuning_file(self.folder.target)
        if content != read_if_present(path):
            write_atomically(path, content)
        return won

    def count(self, won: Iterable[str], result: Tuned) -> None:
        result.requests += len(self.requests)
        result.winners += sorted(f"{self.folder.path}/{name}" for name in won)
        result.files.append(self.op.tuning_file(self.folder.target))


def contests_in(
    workspace: Workspace, folders: Iterable[Folder], result: Tuned, scope: str = ""
) -> list[Contest]:
    """A stale folder is a finding instead, since its next objects will be others."""
    contests = []
    for folder in folders:
        op = workspace.ops[folder.op_path]
        if not (op.engine.knobs and isinstance(op.form, Derived)):
            continue
        state = inspect_folder(workspace, folder, with_data=False)
        result.findings += errors_in(state.findings)
        is_current = state.lock and not errors_in(state.findings)
        if (
            state.lock
            and is_current
            and (requests := tuning.requests_in(state.lock, op.knob_fields))
        ):
            contests.append(
                Contest(op, folder, requests, op.failed_candidates(folder.target, state.lock))
            )
    if not (contests or result.findings):
        message = f"no selected op has rows{scope} that differ only in its `engine.knobs`"
        advice = Advice("list the fields to tune there, and give them several values")
        result.findings.append(Finding(Code.NOTHING_TO_CHECK, params.FILE, message, advice))
    return contests
