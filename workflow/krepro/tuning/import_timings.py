"""Import timings that were measured elsewhere from a CSV file."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import table
from krepro.formats.yaml_text import Node
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.lock import BuiltObject
from krepro.model.repairs import Advice
from krepro.model.spelling import suggest
from krepro.model.tuning import current_timings, timing_of
from krepro.model.tuning_file import LONGEST_TIME, Timing
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present
from krepro.tuning.record import TunableFolder, TuningSummary, find_tunable_folders
from krepro.workspace import locking

COLUMNS = ("name", "sha256", "device", "microseconds")

_Candidate = tuple[TunableFolder, BuiltObject]


@dataclass
class _ImportedTimings:
    """The timings that the CSV file gives for one folder."""

    tunable: TunableFolder
    device: str
    timings: dict[str, Timing] = field(default_factory=dict)  # by the candidate's name

    def reusable_timings(self) -> dict[str, Timing]:
        """Return the recorded timings that were imported earlier for the same device."""
        return self.tunable.reusable_timings(self.device, reference_sha256=None)


def import_timings(
    workspace: Workspace, filters: Filters, file: Path, shown: str, *, again: bool
) -> TuningSummary:
    """Record the timings in a CSV file, and the winners that follow from them.

    Nothing is recorded unless every row matches a current candidate. `shown` is the file's path for
    messages. With `again`, recorded timings that cannot be compared with the new ones are dropped.
    """
    content = read_if_present(file)
    if content is None:
        raise KreproError(
            f"{shown}: does not exist; name a CSV file with the columns {', '.join(COLUMNS)}"
        )
    rows = table.read(content, shown, COLUMNS, only=True)
    summary = TuningSummary()
    with locking.shared_lock(workspace.root):
        tunables = find_tunable_folders(workspace, filters.among(workspace), summary)
    if summary.findings:
        return summary

    imports = _group_rows_by_folder(rows, tunables, summary)
    if not again:
        for imported in imports:
            _require_no_timing_is_lost(imported)
    if not errors_in(summary.findings):
        for imported in imports:
            _record(workspace, imported, summary)
    return summary


def _group_rows_by_folder(
    rows: list[Node], tunables: list[TunableFolder], summary: TuningSummary
) -> list[_ImportedTimings]:
    """Match each row to its candidates, and return the timings of each folder that has any."""
    candidates_by_name: dict[str, list[_Candidate]] = {}
    for tunable in tunables:
        for built in tunable.candidates:
            name = built.name.removesuffix(".hsaco")
            candidates_by_name.setdefault(name, []).append((tunable, built))

    imports: dict[str, _ImportedTimings] = {}
    for row in rows:
        device = _read_cell(row, "device")
        for tunable, built in _match_candidates(row, candidates_by_name, summary):
            path = tunable.folder.path
            imported = imports.setdefault(path, _ImportedTimings(tunable, device))
            if imported.device != device:
                raise row.error(
                    f"an earlier row times {path} on {imported.device}; keep one device per folder"
                )
            if built.name in imported.timings:
                raise row.error(f"an earlier row also times {built.name}; keep one of the rows")
            imported.timings[built.name] = timing_of(built, _read_microseconds(row))
    return list(imports.values())


def _match_candidates(
    row: Node, candidates_by_name: dict[str, list[_Candidate]], summary: TuningSummary
) -> list[_Candidate]:
    """Return the candidates with a row's name and digest. If only the name matches, add a finding."""
    name = _read_cell(row, "name").removesuffix(".hsaco")
    digest = _read_cell(row, "sha256").lower()
    if name not in candidates_by_name:
        raise row.error(
            f"no selected request has a candidate {name!r}; {suggest(name, candidates_by_name)}"
        )
    named = candidates_by_name[name]
    matches = [(tunable, built) for tunable, built in named if built.sha256 == digest]
    if not matches:
        message = f"has a sha256 that is not the current digest of {name}"
        advice = Advice("measure the object again, or drop the row")
        summary.findings.append(Finding(Code.TUNING_STALE, row.place, message, advice))
    return matches


def _require_no_timing_is_lost(imported: _ImportedTimings) -> None:
    """Refuse an import that would drop recorded timings of current candidates.

    Timings from another device, or from krepro's own measurement, cannot be compared with the
    imported timings, and so cannot stay beside them.
    """
    tunable = imported.tunable
    recorded = tunable.op.tunings.get(tunable.folder.target)
    if recorded is None:
        return
    remaining = imported.reusable_timings().keys() | imported.timings.keys()
    lost = current_timings(recorded.timings, tunable.requests).keys() - remaining
    if lost:
        raise KreproError(
            f"{tunable.tuning_path}: has timings on {recorded.device}, such as that of {min(lost)}, "
            "that were measured in another way and cannot be compared with the new ones; "
            "give rows for those objects too, or add --again to drop their timings"
        )


def _record(workspace: Workspace, imported: _ImportedTimings, summary: TuningSummary) -> None:
    """Merge a folder's imported timings into its tuning file, and count them."""
    timings = imported.reusable_timings() | imported.timings
    summary.measured += len(imported.timings)
    summary.reused += len(timings) - len(imported.timings)
    winners = imported.tunable.write_timings(workspace, imported.device, None, timings)
    summary.add_folder(imported.tunable, winners)


def _read_cell(row: Node, column: str) -> str:
    """Return the text of a cell that must not be empty."""
    if column not in row.value:
        raise row.error(f"its {column} is empty; fill it in")
    return (row[column].cell or str(row[column].value)).strip()


def _read_microseconds(row: Node) -> float:
    text = _read_cell(row, "microseconds")
    try:
        microseconds = float(text)
    except ValueError:
        microseconds = math.nan
    if not 0 < microseconds < LONGEST_TIME:
        raise row.error(f"{text!r} is not a valid time; give a number above zero, such as 12.5")
    return microseconds
