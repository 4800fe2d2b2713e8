"""Commands that look into git's history."""

import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from krepro.cli.output import print_json
from krepro.cli.workspace import names
from krepro.errors import CheckFailedError
from krepro.model.workspace import Workspace
from krepro.operations.history.artifact import Artifact, identify, nothing_found
from krepro.operations.history.revisions import History
from krepro.reports.wording import plural, printable


def _identify(history: History, arguments: Namespace) -> Artifact:
    entry = arguments.entry or arguments.entry_flag
    return identify(
        history,
        arguments.what,
        entry,
        arguments.rev,
        names(arguments.ops),
        names(arguments.targets),
    )


def trace(arguments: Namespace) -> int:
    from krepro.operations.history.trace import trace as trace_hits
    from krepro.reports import provenance

    history = History(Workspace.find())
    artifact = _identify(history, arguments)
    answers = trace_hits(history, artifact.hits)
    is_known = bool(answers) and not artifact.unknown
    lines = list(artifact.unknown)
    if not is_known:
        lines.append(str(nothing_found(history, "Unknown" if lines else arguments.what)))
    if history.git.is_shallow and answers:
        lines.append("This clone is shallow, so an older commit may have introduced it.")
    if arguments.json:
        print_json({"ok": is_known, "kind": artifact.kind, "objects": answers, "notes": lines})
        return 0 if is_known else 1
    if artifact.kind == "object":
        lines[:0] = [line for answer in answers for line in provenance.in_full(answer)]
    elif answers:
        lines[:0] = provenance.in_brief(answers)
    print(printable("\n".join(lines)))
    return 0 if is_known else 1


def rebuild(arguments: Namespace) -> int:
    from krepro.operations.history import rebuild as rebuilding

    history = History(Workspace.find())
    artifact = _identify(history, arguments)
    artifact.hits = artifact.hits or artifact.expected_here
    if not artifact.hits or (artifact.kind != "object" and artifact.unknown):
        raise CheckFailedError(
            "\n".join([*artifact.unknown, str(nothing_found(history, arguments.what))])
        )
    result = rebuilding.rebuild(history, artifact)
    if arguments.output:
        rebuilding.write_output(result, Path(arguments.output))
    for note in result.notes:
        print(f"warning: {printable(note)}", file=sys.stderr)
    digest = artifact.hits[0].built.sha256 if artifact.kind == "object" else None
    if arguments.json:
        facts = {
            "kind": artifact.kind,
            "commit": result.commit,
            "objects": result.objects,
            "sha256": digest,
            "without_source": result.without_source,
            "notes": result.notes,
        }
        print_json(
            {
                "ok": not result.mismatches,
                **facts,
                "mismatches": [asdict(m) for m in result.mismatches],
            }
        )
    else:
        for each in result.mismatches:
            lines = [
                f"expected {each.expected_sha256}",
                f"rebuilt  {each.rebuilt_sha256}",
                *each.differences,
            ]
            lines += [f"kept {path}" for path in each.kept]
            print(printable("\n  ".join([f"DIFFERS {each.label}", *lines])))
        verdict = (
            f"{len(result.mismatches)} differ" if result.mismatches else f"identical {digest or ''}"
        )
        if result.without_source:
            print(
                f"{plural(result.without_source, 'imported object')} without source went in as they are"
            )
        source = result.commit or "the working tree"
        print(f"rebuild: {plural(result.objects, 'object')} from {source}: {verdict.strip()}")
    return 1 if result.mismatches else 0


def diff(arguments: Namespace) -> int:
    from krepro.operations.history.diff import diff as compare
    from krepro.reports import review

    result = compare(History(Workspace.find()), arguments.before, arguments.after)
    if arguments.json or arguments.format == "json":
        print_json({"ok": True, **review.as_json(result)})
    else:
        layouts = {
            "terminal": review.as_terminal,
            "markdown": review.as_markdown,
            "csv": review.as_csv,
        }
        for warning in result.warnings if arguments.format == "csv" else ():
            print(f"warning: {printable(warning)}", file=sys.stderr)
        sys.stdout.write(layouts[arguments.format](result))
    return 0
