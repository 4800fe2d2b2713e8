"""Commands that check the catalog as a whole."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import flags
from krepro.cli.output import conclude, tell
from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.operations import layout
from krepro.operations.audit.scope import Sample, Scope
from krepro.operations.layout import INSTALL
from krepro.operations.shards.outputs import shown
from krepro.reports.wording import plural
from krepro.storage.files import write_atomically


def numerics(arguments: Namespace) -> int:
    from krepro.operations.numerics import course
    from krepro.operations.numerics.runs import Engine

    workspace, narrowing = Workspace.find(), flags.narrowing(arguments)
    engine = Engine(arguments.engine) if arguments.engine else None
    if engine is Engine.GPU:
        prefix = flags.out(arguments) or workspace.root / layout.INSTALL
        library = flags.path(arguments.hip_library)
        result = course.check_on_the_gpu(workspace, narrowing, prefix, library, tell)
    elif arguments.out or arguments.hip_library:
        raise KreproError("--out and --hip-library are for `--engine gpu`; add that, or drop them")
    else:
        result = course.check_on_the_cpu(workspace, narrowing, engine, arguments.jobs, tell)

    places = {"machine": "as machine code", "ir": "as LLVM IR", "gpu": f"on {result.device}"}
    ways = [f"{count} ran {places[name]}" for name, count in sorted(result.engines.items())]
    if result.allowing:
        ways.append(f"{len(result.allowing)} with hazards allowed")
    if result.left_out:
        ways.append(f"{result.left_out} do not ship, and did not run")
    summary = (
        f"numerics: {plural(result.passed, 'object')} passed {plural(result.cases, 'case')} "
        f"({result.cached} from the cache; {len(result.sampled)} on sampled workgroups only); "
        + ", ".join(ways)
    )
    return conclude(
        arguments.json,
        result.findings,
        summary,
        passed=result.passed,
        cached=result.cached,
        cases=result.cases,
        sampled=result.sampled,
        allowing=result.allowing,
        engines=dict(result.engines),
        device=result.device,
        left_out=result.left_out,
    )


def audit(arguments: Namespace) -> int:
    from krepro.operations.audit import chain

    workspace, selection = flags.selected(arguments)
    scope = Scope(
        data=not arguments.no_data,
        remote=arguments.remote,
        rebuild=_sample(arguments),
        prefix=flags.path(arguments.out),
        attestations=flags.path(arguments.attestations),
        public_key=flags.path(arguments.key),
    )
    result = chain.audit(workspace, selection, scope, tell)
    if arguments.junit:
        from krepro.reports.junit import junit

        write_atomically(Path(arguments.junit), junit(result))

    summary = (
        f"audit: {plural(result.objects, 'object')} and {plural(result.shards, 'shard')} passed"
    )
    if result.rebuilt:
        summary += f", {len(result.rebuilt)} rebuilt with seed {arguments.seed}"
    covered = ", ".join(result.kinds)
    if not scope.data:
        covered += "; no data was read"
    return conclude(
        arguments.json,
        result.findings,
        f"{summary} ({covered})",
        checked=result.kinds,
        objects=result.objects,
        shards=result.shards,
        rebuilt=result.rebuilt,
    )


def _sample(arguments: Namespace) -> Sample | None:
    if arguments.rebuild is not None:
        count = None if arguments.rebuild == "all" else arguments.rebuild
        return Sample(count, arguments.seed, arguments.repeat, arguments.jobs)
    if arguments.repeat != 1 or arguments.seed:
        raise KreproError("--seed and --repeat need --rebuild")
    return None


def publish(arguments: Namespace) -> int:
    from krepro.operations import publish as publishing

    result = publishing.publish(Workspace.find(), flags.narrowing(arguments))
    repaired = plural(len(result.repaired), "blob")
    summary = f"publish: {plural(result.folders, 'folder')} verified, {repaired} repaired"
    return conclude(
        arguments.json, result.findings, summary, folders=result.folders, repaired=result.repaired
    )


def attest(arguments: Namespace) -> int:
    from krepro.operations import attest as attesting
    from krepro.operations.audit.attestations import FOLDER

    workspace, selection = flags.selected(arguments)
    prefix = flags.out(arguments) or workspace.root / INSTALL
    folder = flags.path(arguments.attestations) or workspace.root / FOLDER
    result = attesting.attest(workspace, selection, prefix, folder, flags.path(arguments.key))
    kind = "signed statement" if arguments.key else "unsigned statement"
    summary = f"attest: {plural(len(result.files), kind)} in {shown(workspace, folder)}"
    files = [shown(workspace, path) for path in result.files]
    return conclude(arguments.json, result.findings, summary, files=files)


def report(arguments: Namespace) -> int:
    from krepro.operations.overview import overview
    from krepro.reports.page import page

    workspace, selection = flags.selected(arguments)
    path = flags.out(arguments) or workspace.build / "report.html"
    write_atomically(path, page(overview(workspace, selection, with_data=not arguments.no_data)))
    return conclude(arguments.json, [], f"report: {shown(workspace, path)}", file=str(path))
