"""Commands that check the catalog as a whole."""

import sys
from argparse import Namespace
from pathlib import Path

from krepro.cli.output import conclude
from krepro.cli.stages import out_folder, selected
from krepro.cli.workspace import names
from krepro.errors import KreproError
from krepro.model.finding import errors_in
from krepro.model.workspace import Workspace
from krepro.operations.shards.layout import INSTALL
from krepro.operations.shards.outputs import shown
from krepro.reports.wording import plural
from krepro.storage.files import write_atomically


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def numerics(arguments: Namespace) -> int:
    from krepro.operations.numerics import check_numerics

    result = check_numerics(
        Workspace.find(), names(arguments.ops), names(arguments.targets), progress
    )
    summary = (
        f"numerics: {plural(result.passed, 'object')} passed {plural(result.cases, 'case')} "
        f"({result.cached} from the cache; {len(result.sampled)} on sampled workgroups only)"
    )
    facts = {key: value for key, value in vars(result).items() if key != "findings"}
    return conclude(arguments.json, result.findings, summary, **facts)


def audit(arguments: Namespace) -> int:
    from krepro.operations.audit import chain

    workspace, selection = selected(arguments)
    if arguments.no_data and (arguments.key or arguments.out or arguments.attestations):
        raise KreproError(
            "--key, --out and --attestations check shards, which --no-data does not read; drop one"
        )
    if arguments.rebuild is None and (arguments.repeat != 1 or arguments.seed):
        raise KreproError("--seed and --repeat need --rebuild")
    scope = chain.Scope(
        data=not arguments.no_data,
        remote=arguments.remote,
        rebuild=arguments.rebuild,
        seed=arguments.seed,
        repeat=arguments.repeat,
        prefix=_path(arguments.out),
        attestations=_path(arguments.attestations),
        public_key=_path(arguments.key),
    )
    result = chain.audit(workspace, selection, scope, progress)
    if arguments.junit:
        from krepro.reports.junit import junit

        write_atomically(Path(arguments.junit), junit(result))
    checked = list(dict.fromkeys(kind for kind, _ in result.checks))
    summary = (
        f"audit: {plural(result.objects, 'object')} and {plural(result.shards, 'shard')} passed"
    )
    summary += f", {len(result.rebuilt)} rebuilt with seed {scope.seed}" if result.rebuilt else ""
    summary += f" ({', '.join(checked)}{'' if scope.data else '; no data was read'})"
    facts = {
        "checked": checked,
        "objects": result.objects,
        "shards": result.shards,
        "rebuilt": result.rebuilt,
    }
    return conclude(arguments.json, result.findings, summary, **facts)


def publish(arguments: Namespace) -> int:
    from krepro.operations.audit import remotes

    workspace = Workspace.find()
    folders = workspace.narrow(workspace.folders(), names(arguments.ops), names(arguments.targets))
    result = remotes.publish(workspace, folders)
    repaired = plural(len(result.repaired), "blob")
    summary = f"publish: {plural(result.folders, 'folder')} verified, {repaired} repaired"
    return conclude(
        arguments.json, result.findings, summary, folders=result.folders, repaired=result.repaired
    )


def attest(arguments: Namespace) -> int:
    from krepro.operations.audit import attestations
    from krepro.operations.stages.check_shards import check_current_shards

    workspace, selection = selected(arguments)
    prefix = out_folder(arguments, workspace, INSTALL)
    folder = _path(arguments.attestations) or workspace.root / attestations.FOLDER
    findings, written = check_current_shards(workspace, selection, prefix).findings, []
    attestor = attestations.Attestor(workspace, selection, prefix, folder)
    if not errors_in(findings):
        findings += attestor.obstacles()
    if not errors_in(findings):
        written = attestor.write(_path(arguments.key))
    kind = "signed statement" if arguments.key else "unsigned statement"
    summary = f"attest: {plural(len(written), kind)} in {shown(workspace, folder)}"
    return conclude(
        arguments.json, findings, summary, files=[shown(workspace, path) for path in written]
    )


def report(arguments: Namespace) -> int:
    from krepro.operations.overview import overview
    from krepro.reports.page import page

    workspace, selection = selected(arguments)
    path = out_folder(arguments, workspace, "build/report.html")
    write_atomically(path, page(overview(workspace, selection, with_data=not arguments.no_data)))
    return conclude(arguments.json, [], f"report: {shown(workspace, path)}", file=str(path))


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text).resolve()
