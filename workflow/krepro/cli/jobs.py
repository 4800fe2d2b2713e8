"""The steps of a regeneration, as Snakemake's rules run them."""

import sys
import time
from argparse import Namespace
from pathlib import Path

from krepro.cli.output import print_displaced
from krepro.operations.regenerate.compile import Failure, Made
from krepro.operations.regenerate.record import Report, record
from krepro.operations.regenerate.run import Run
from krepro.reports.wording import plural, printable

_NAMED_FOR_A_CAUSE = 10


def vet_job(arguments: Namespace) -> int:
    output = Path(arguments.output)
    run = Run(output.parent)
    work = run.join()
    run.save(output.name, [*run.compilation(work).vet(work.plan.requests)])
    return 0


def compile_job(arguments: Namespace) -> int:
    """A failed object is a result like another, so that the other batches finish and are cached."""
    output = Path(arguments.output)
    run = Run(output.parent)
    work = run.join()
    batch = [] if run.load("vetted") else work.batches[int(output.name.removeprefix("batch-"))]
    total, results = str(len(work.plan.requests)), []
    for result in run.compilation(work).compile(batch):
        results.append(result)
        if isinstance(result, Made):
            event, name = "compiled" if result.compiled else "cached", result.built.name
        else:
            event, name = "FAILED", result.name
        line = f"[{run.count_one():>{len(total)}}/{total}] {event:8} {result.folder.path}/{name}\n"
        sys.stderr.write(line)
    run.save(output.name, results)
    return 0


def record_job(arguments: Namespace) -> int:
    output = Path(arguments.output)
    run = Run(output.parent)
    work = run.join()
    report = record(work.workspace, work.plan, run.results(work))
    print_report(report, work.started)
    if report.failures:
        return 1
    output.touch()
    return 0


def print_report(report: Report, started: float) -> None:
    _print_failures(report.failures)
    for warning in report.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    print_displaced(report.displaced)
    print(_summary(report, time.time() - started), file=sys.stderr)


def _summary(report: Report, seconds: float) -> str:
    counts = f"{report.compiled} compiled, {report.cached} cached, {report.unchanged} unchanged"
    if report.failures:
        return f"regen: {len(report.failures)} FAILED, {counts}; no folder or pointer was changed"
    removed = f", {len(report.removed)} removed" if report.removed else ""
    return f"regen: {counts}; {plural(len(report.recorded), 'folder')} recorded{removed} in {seconds:.1f} s"


def _print_failures(failures: list[Failure]) -> None:
    by_cause: dict[str, list[Failure]] = {}
    for failure in failures:
        by_cause.setdefault(failure.cause, []).append(failure)
    for cause, sharing in by_cause.items():
        lines = [f"error: {cause}"]
        for failure in sharing[:_NAMED_FOR_A_CAUSE]:
            lines += [
                f"  {failure.folder.path}/{failure.name} ({failure.row})",
                f"    log: {failure.log}",
            ]
        if len(sharing) > _NAMED_FOR_A_CAUSE:
            lines.append(f"  and {len(sharing) - _NAMED_FOR_A_CAUSE} more; see build/regen.json")
        print(printable("\n".join(lines)), file=sys.stderr)
