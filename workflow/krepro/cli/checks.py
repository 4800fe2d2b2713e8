"""Commands that check the catalog as a whole."""

from argparse import Namespace
from pathlib import Path

from krepro.audit.scope import Sample, Scope
from krepro.cli import flags
from krepro.cli.output import conclude
from krepro.cli.progress import shown
from krepro.errors import KreproError
from krepro.model.shard_layout import ATTESTATIONS, INSTALL
from krepro.remote.retention import Retention
from krepro.reports.wording import plural
from krepro.shards import outputs
from krepro.storage.files import write_atomically


def audit(arguments: Namespace) -> int:
    from krepro.audit import run_audit

    if arguments.no_data and (arguments.key or arguments.out or arguments.attestations):
        raise KreproError(
            "--no-data reads no shard, so --key, --out and --attestations would check nothing; "
            "drop one or the other"
        )
    workspace, selection = flags.selected(arguments)
    scope = Scope(
        data=not arguments.no_data,
        remote=arguments.remote,
        retention=_retention(arguments),
        rebuild=_sample(arguments),
        prefix=flags.path(arguments.out),
        attestations=flags.path(arguments.attestations),
        public_key=flags.path(arguments.key),
    )
    with shown("audit", is_verbose=arguments.verbose) as progress:
        result = run_audit.audit(workspace, selection, scope, progress)
    if arguments.junit:
        from krepro.reports.junit import junit

        write_atomically(Path(arguments.junit), junit(result))

    objects = plural(result.objects, "object")
    summary = f"audit: {objects} and {plural(result.shards, 'shard')} passed"
    if not scope.data:
        summary = f"audit: the records of {objects} passed"
    if result.rebuilt:
        summary += f", {len(result.rebuilt)} rebuilt with seed {arguments.seed}"
    covered = ", ".join(result.kinds)
    if not scope.data:
        covered += "; no data was read" + (" but the remote's" if scope.remote else "")
    revisions = result.revisions.checked if result.revisions else []
    left_out_revisions = result.revisions.without_the_workspace if result.revisions else []
    if result.revisions:
        covered += f"; {plural(len(revisions), 'revision')} of this clone, on the remote"
    if left_out_revisions:
        covered += f"; {len(left_out_revisions)} left out, with no workspace at this path"
    if result.left_out:
        covered += f"; {plural(len(result.left_out), 'folder')} left out"
    if result.not_pushed:
        covered += f"; {plural(len(result.not_pushed), 'folder')} on no remote, by `push: false`"
    return conclude(
        arguments.json,
        result.findings,
        f"{summary} ({covered})",
        not_pushed=[folder.path for folder in result.not_pushed],
        checked=result.kinds,
        objects=result.objects,
        shards=result.shards,
        rebuilt=result.rebuilt,
        revisions=revisions,
        left_out_revisions=left_out_revisions,
        left_out=[folder.path for folder in result.left_out],
    )


def _retention(arguments: Namespace) -> Retention | None:
    retention = flags.retention(arguments)
    if retention == Retention() and not arguments.revisions:
        return None
    if not arguments.remote:
        raise KreproError("other revisions are checked on the remote alone; add --remote")
    return retention


def _sample(arguments: Namespace) -> Sample | None:
    if arguments.rebuild is not None:
        count = None if arguments.rebuild == "all" else arguments.rebuild
        return Sample(count, arguments.seed, arguments.repeat, arguments.jobs)
    if arguments.repeat != 1 or arguments.seed:
        raise KreproError("--seed and --repeat need --rebuild")
    return None


def attest(arguments: Namespace) -> int:
    from krepro.audit.attestations import attest as attesting

    workspace, selection = flags.selected(arguments)
    prefix = flags.out(arguments) or workspace.root / INSTALL
    folder = flags.path(arguments.attestations) or workspace.root / ATTESTATIONS
    result = attesting.attest(workspace, selection, prefix, folder, flags.path(arguments.key))
    kind = "signed statement" if arguments.key else "unsigned statement"
    summary = f"attest: {plural(len(result.files), kind)} in {outputs.shown(workspace, folder)}"
    files = [outputs.shown(workspace, path) for path in result.files]
    return conclude(arguments.json, result.findings, summary, files=files)
