"""Commands that look into git's history."""

import sys
from argparse import Namespace
from pathlib import Path

from krepro.cli import flags
from krepro.cli.output import print_json, print_lines, warn
from krepro.cli.progress import shown
from krepro.errors import CouldNotCheckError
from krepro.history.artifact import Query
from krepro.model.workspace import Workspace


def trace(arguments: Namespace) -> int:
    from krepro.history import trace as tracing
    from krepro.reports import provenance, timeline

    result = tracing.trace(Workspace.find(), _query(arguments), with_history=arguments.history)
    if arguments.json:
        objects = [provenance.as_json(each) for each in result.objects]
        for keys, each, versions in zip(objects, result.objects, result.timelines, strict=False):
            keys["history"] = [timeline.as_json(each.hit, version) for version in versions]
        print_json(
            {"ok": result.is_known, "kind": result.kind, "objects": objects, "notes": result.notes}
        )
    else:
        lines: list[str] = []
        if result.timelines:
            for each, versions in zip(result.objects, result.timelines, strict=True):
                lines += timeline.as_lines(each.hit, versions)
        elif result.kind == "object":
            lines += (line for each in result.objects for line in provenance.in_full(each))
        elif result.objects:
            lines += provenance.in_brief(result.objects)
        print_lines([*lines, *result.notes])
    return 0 if result.is_known else 1


def rebuild(arguments: Namespace) -> int:
    from krepro.history import rebuild as rebuilding
    from krepro.history.recompile import Conditions
    from krepro.reports import rebuild

    conditions = Conditions(jobs=arguments.jobs, is_trusted=arguments.unconfined)
    with shown("rebuild", is_verbose=arguments.verbose) as progress:
        result = rebuilding.rebuild(Workspace.find(), _query(arguments), conditions, progress)
    if arguments.output:
        rebuilding.write_output(result, Path(arguments.output))
    warn(result.notes)
    if arguments.json:
        print_json({"ok": result.verdict == "identical", **rebuild.as_json(result)})
    else:
        print_lines(rebuild.as_lines(result))
    if result.mismatches:
        return 1
    return CouldNotCheckError.exit_code if result.unchecked else 0


def diff(arguments: Namespace) -> int:
    from krepro.history import diff as diffing
    from krepro.reports import diff

    result = diffing.diff(
        Workspace.find(), arguments.before, arguments.after, flags.filters(arguments)
    )
    if arguments.json or arguments.format == "json":
        print_json({"ok": True, **diff.as_json(result)})
    elif arguments.format == "csv":
        warn(result.warnings)
        sys.stdout.write(diff.as_csv(result))
    elif arguments.format == "markdown":
        sys.stdout.write(diff.as_markdown(result))
    else:
        sys.stdout.write(diff.as_terminal(result))
    return 0


def _query(arguments: Namespace) -> Query:
    return Query(arguments.what, arguments.entry, arguments.rev, flags.filters(arguments))
