"""Commands that set a workspace up, or say how it stands."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from krepro.cli.output import conclude, print_displaced, print_json
from krepro.model.params import split_names
from krepro.model.schema import FOLDER as SCHEMAS
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural, printable


def names(flags: list[str]) -> list[str]:
    return split_names(" ".join(flags))


def install(arguments: Namespace) -> int:
    from krepro.operations.history.copies import toolchains_at
    from krepro.toolchain.setup import toolchains_of

    workspace, results = Workspace.find(), []
    for toolchain in (
        toolchains_at(workspace, arguments.rev) if arguments.rev else toolchains_of(workspace)
    ):
        if not toolchain.folder.exists():
            print(f"installing the toolchain of {toolchain.lock.path}", file=sys.stderr, flush=True)
        installed = toolchain.install()
        results.append(
            {"lock": toolchain.lock.path, "folder": str(toolchain.folder), "installed": installed}
        )
        if not arguments.json:
            print(
                f"{toolchain.lock.path}: {'installed' if installed else 'verified'} in {toolchain.folder}"
            )
    if arguments.json:
        print_json({"ok": True, "toolchains": results})
    return 0


def digest(arguments: Namespace) -> int:
    from krepro.toolchain.libraries import digest_of_path

    found = digest_of_path(Path(arguments.path))
    if arguments.json:
        print_json({"ok": True, "sha256": found})
    else:
        print(found)
    return 0


def cache(arguments: Namespace) -> int:
    from krepro.operations.prune import prune
    from krepro.storage.files import cache_folder

    folder = cache_folder()
    usage = prune(folder, max_bytes=arguments.max_size, max_days=arguments.max_days)
    summary = (
        f"cache: {usage.bytes / 2**20:.1f} MiB in {plural(usage.entries, 'file')}, in {folder}"
    )
    if usage.removed_entries:
        summary += f"; {usage.removed_bytes / 2**20:.1f} MiB removed"
    return conclude(arguments.json, [], summary, folder=str(folder), **vars(usage))


def status(arguments: Namespace) -> int:
    from krepro.operations.regenerate.plan import plan
    from krepro.operations.survey.sources import GAP_CODES

    planned = plan(Workspace.find(), names(arguments.ops), names(arguments.targets), renew=False)
    folders = [
        {"path": each.state.folder.path, "objects": [request.name for request in each.requests]}
        for each in planned.folders
    ]
    summary = f"status: {plural(planned.unchanged, 'object')} up to date"
    if any(finding.code in GAP_CODES for finding in planned.reasons):
        summary += ", as far as their inputs are known"
    facts = {"unchanged": planned.unchanged, "to_build": len(planned.requests), "stale": folders}
    return conclude(arguments.json, planned.reasons, summary, **facts)


def init(arguments: Namespace) -> int:
    from krepro.operations.initialise import initialise

    root = Path(arguments.folder).resolve()
    written = initialise(root, empty=arguments.empty, remote=arguments.remote)
    steps = [f"cd {shlex.quote(arguments.folder)}", "krepro toolchain install", "snakemake"]
    summary = "\n  ".join([f"init: {plural(len(written), 'file')} written. Next:", *steps])
    return conclude(arguments.json, [], summary, files=[str(path) for path in written])


def import_objects(arguments: Namespace) -> int:
    from krepro.operations import importing

    notice = Path(arguments.notice) if arguments.notice else None
    credit = importing.Credit(arguments.origin, arguments.license, notice)
    result = importing.import_objects(
        Workspace.find(), Path(arguments.folder), arguments.op, credit, replace=arguments.replace
    )
    for warning in result.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    print_displaced(result.displaced)
    counts = ", ".join(f"{count} for {target}" for target, count in result.objects.items())
    summary = (
        f"import: {result.op} has {counts}; {plural(result.passed_over, 'other file')} passed over"
    )
    return conclude(arguments.json, [], summary, **vars(result))


def schema(arguments: Namespace) -> int:
    sys.stdout.write((SCHEMAS / f"{arguments.name}.schema.json").read_text())
    return 0
