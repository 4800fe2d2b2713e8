"""Commands that set a workspace up, or say how it stands."""

import json
import os
import shlex
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import flags
from krepro.cli.output import conclude, facts_of, print_lines, warn, warn_of_quarantined
from krepro.model.schema import published
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural

if TYPE_CHECKING:
    from krepro.intake.attribution import Attribution


def cache(arguments: Namespace) -> int:
    from krepro.setup.prune_cache import prune

    usage = prune(max_bytes=arguments.max_size, max_days=arguments.max_days)
    summary = f"cache: {usage.bytes / 2**20:.1f} MiB in {plural(usage.entries, 'file')}, in {usage.folder}"
    if usage.removed_entries:
        summary += f"; {usage.removed_bytes / 2**20:.1f} MiB removed"
    return conclude(arguments.json, [], summary, **vars(usage))


def status(arguments: Namespace) -> int:
    from krepro.regen.status import status as status_of

    result = status_of(Workspace.find(), flags.filters(arguments))
    summary = f"status: {plural(result.unchanged, 'object')} up to date"
    if result.skipped:
        summary += f" and {plural(result.skipped, 'row')} skipped"
    if result.has_gaps:
        summary += ", as far as their inputs are known"
    return conclude(
        arguments.json,
        result.findings,
        summary,
        unchanged=result.unchanged,
        skipped=result.skipped,
        to_build=sum(map(len, result.stale.values())),
        stale=[{"path": folder.path, "objects": names} for folder, names in result.stale.items()],
    )


def init(arguments: Namespace) -> int:
    from krepro.setup.init import initialise, is_a_workspace

    root = Path(arguments.folder).resolve()
    was_there = is_a_workspace(root)
    written = initialise(root, empty=arguments.empty, remote=arguments.remote, with_ci=arguments.ci)
    steps = [f"cd {shlex.quote(arguments.folder)}", "krepro toolchain install", "snakemake"]
    if was_there and arguments.ci:
        paths = [os.path.relpath(path, root) for path in written]
        steps = [shlex.join(["git", "-C", arguments.folder, "add", "--", *paths])] if paths else []
    summary = f"init: {plural(len(written), 'file')} written."
    if steps:
        summary = "\n  ".join([f"{summary} Next:", *steps])
    if not arguments.ci:
        summary += "\nFor a workflow that audits it on GitHub, run `krepro init . --ci` there."
    return conclude(arguments.json, [], summary, files=[str(path) for path in written])


def import_objects(arguments: Namespace) -> int:
    from krepro.intake import import_objects

    result = import_objects.import_objects(
        Workspace.find(),
        Path(arguments.folder),
        arguments.op,
        _credit(arguments),
        replace=arguments.replace,
    )
    warn(result.warnings)
    warn_of_quarantined(result.quarantined)
    counts = ", ".join(f"{count} for {target}" for target, count in result.objects.items())
    summary = (
        f"import: {result.op} has {counts}; {plural(result.passed_over, 'other file')} passed over"
    )
    return conclude(arguments.json, [], summary, **facts_of(result))


def adopt(arguments: Namespace) -> int:
    from krepro.intake.adoption import adopt

    request = adopt.Request(
        directory=Path(os.path.abspath(arguments.folder)),
        root=Path(os.path.abspath(arguments.root)) if arguments.root else None,
        name=arguments.op,
        credit=_credit(arguments),
        replace=arguments.replace,
    )
    result = adopt.adopt(Workspace.find(), request)
    warn(result.warnings)
    warn_of_quarantined(result.quarantined)
    if not arguments.json:
        for each in result.ops:
            counts = ", ".join(f"{count} for {target}" for target, count in each.objects.items())
            print_lines([f"{each.op}: has {counts}, and ships as {each.folder}"])
    return conclude(
        arguments.json,
        result.findings,
        f"adopt: {plural(len(result.ops), 'op')} adopted",
        ops=[vars(each) for each in result.ops],
        warnings=result.warnings,
        displaced=result.quarantined,
    )


def _credit(arguments: Namespace) -> "Attribution":
    from krepro.intake.attribution import Attribution

    return Attribution(
        arguments.origin, arguments.license, Path(arguments.notice) if arguments.notice else None
    )


def schema(arguments: Namespace) -> int:
    print(json.dumps(published(arguments.name), indent=2))
    return 0
