"""Take timings that were measured elsewhere, from a CSV file."""

from collections.abc import Iterator
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import table
from krepro.formats.yaml_text import Node
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.lock import BuiltObject
from krepro.model.repairs import Advice
from krepro.model.spelling import suggest
from krepro.model.tuning import current, timing_of
from krepro.model.tuning_file import LONGEST_TIME, Timing
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present
from krepro.tuning.record import Contest, Tuned, contests_in
from krepro.workspace import locking

COLUMNS = ("name", "sha256", "device", "microseconds")


def take(workspace: Workspace, filters: Filters, file: Path, shown: str, *, again: bool) -> Tuned:
    """Nothing is recorded unless every row is of a candidate as it is now."""
    content = read_if_present(file)
    if content is None:
        raise KreproError(
            f"{shown}: does not exist; name a CSV file with the columns {', '.join(COLUMNS)}"
        )
    rows = table.read(content, shown, COLUMNS, only=True)
    result = Tuned()
    with locking.shared_lock(workspace.root):
        contests = contests_in(workspace, filters.among(workspace), result)
    if result.findings:
        return result

    by_name: dict[str, list[tuple[int, BuiltObject]]] = {}
    for number, contest in enumerate(contests):
        for built in contest.candidates:
            by_name.setdefault(built.name.removesuffix(".hsaco"), []).append((number, built))
    devices: dict[int, str] = {}
    given: dict[int, dict[str, Timing]] = {}
    for row in rows:
        device = _text(row, "device")
        for number, built in _candidates_of(row, by_name, result):
            if devices.setdefault(number, device) != device:
                raise row.error(
                    f"{contests[number].folder.path} was timed on {devices[number]} above; keep one device"
                )
            if built.name in given.setdefault(number, {}):
                raise row.error(f"{built.name} has a row above too; keep one")
            given[number][built.name] = timing_of(built, _microseconds(row))
    for number in () if again else given:
        _require_no_loss(contests[number], devices[number], given[number])
    for number in () if errors_in(result.findings) else given:
        _record(workspace, contests[number], devices[number], given[number], result)
    return result


def _require_no_loss(contest: Contest, device: str, given: dict[str, Timing]) -> None:
    """Timings that were taken in two ways cannot be compared."""
    recorded = contest.op.tunings.get(contest.folder.target)
    if recorded is None:
        return
    lost = (
        current(recorded.timings, contest.requests).keys()
        - contest.still_true(device, None).keys()
        - given.keys()
    )
    if lost:
        raise KreproError(
            f"{contest.op.tuning_file(contest.folder.target)}: has timings of {min(lost)} "
            f"on {recorded.device} that were taken in another way; "
            "give rows for those too, or add --again to drop them"
        )


def _record(
    workspace: Workspace, contest: Contest, device: str, given: dict[str, Timing], result: Tuned
) -> None:
    timings = contest.still_true(device, None) | given
    result.measured += len(given)
    result.reused += len(timings) - len(given)
    contest.count(contest.record(workspace, device, None, timings), result)


def _candidates_of(
    row: Node, by_name: dict[str, list[tuple[int, BuiltObject]]], result: Tuned
) -> Iterator[tuple[int, BuiltObject]]:
    name, digest = _text(row, "name").removesuffix(".hsaco"), _text(row, "sha256").lower()
    if name not in by_name:
        raise row.error(f"no selected request has a candidate {name!r}; {suggest(name, by_name)}")
    fitting = [each for each in by_name[name] if each[1].sha256 == digest]
    if not fitting:
        message = f"is the time of other bytes than {name} has now"
        result.findings.append(
            Finding(
                Code.TUNING_STALE, row.place, message, Advice("measure it again, or drop the row")
            )
        )
    yield from fitting


def _text(row: Node, column: str) -> str:
    if column not in row.value:
        raise row.error(f"its {column} is empty; fill it in")
    return (row[column].cell or str(row[column].value)).strip()


def _microseconds(row: Node) -> float:
    text = _text(row, "microseconds")
    try:
        if 0 < (time := float(text)) < LONGEST_TIME:
            return time
    except ValueError:
        pass
    raise row.error(f"{text!r} is no time; give a number above zero, such as 12.5")
