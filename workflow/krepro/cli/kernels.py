"""Commands for those who work on a kernel's source."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from krepro.cli import flags
from krepro.cli.output import conclude, print_json, print_lines, tell, warn, warn_of_quarantined
from krepro.cli.progress import shown
from krepro.errors import CheckFailedError, KreproError
from krepro.model import launch_json, shard_layout
from krepro.model.measures import measures_of
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.reports.objects import launch_lines, resource_lines
from krepro.reports.wording import plural
from krepro.storage.files import write_atomically

_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2


def compile_one(arguments: Namespace) -> int:
    from krepro.regen import compile_one as compiling

    request = compiling.Request(
        name=arguments.name,
        settings=arguments.fields,
        filters=flags.filters(arguments),
        listings=tuple(kind for kind in ("ir", "isa") if getattr(arguments, kind)),
        terminal=_STANDARD_ERROR if arguments.json else _STANDARD_OUTPUT,
        debugs_errors=arguments.pdb,
    )
    outcome = compiling.compile_one(Workspace.find(), request, tell)
    built, target = outcome.built, outcome.folder.target
    label = f"{outcome.folder.path}/{built.name}"
    if arguments.output:
        write_atomically(Path(arguments.output), outcome.code)
    if arguments.json:
        facts = {
            "object": label,
            "sha256": built.sha256,
            "spec": built.spec,
            "error": outcome.breach,
        }
        launches = [launch_json.write(launch) for launch in built.launches]
        measures = measures_of(built, target)._asdict()
        print_json(
            {
                "ok": not outcome.breach,
                **facts,
                **measures,
                "launches": launches,
                **outcome.listings,
            }
        )
        return 1 if outcome.breach else 0

    for listing in outcome.listings.values():
        print(listing)
    lines = [f"{label}: {built.size} bytes, {built.sha256}"]
    lines += launch_lines(built, has_source=True) if built.launches else ()
    lines += resource_lines(built, target)
    print_lines(f"; {line}" if outcome.listings else line for line in lines)
    if outcome.breach:
        raise CheckFailedError(f"{label}: {outcome.breach}")
    return 0


def numerics(arguments: Namespace) -> int:
    from krepro.numerics import check
    from krepro.numerics.runs import Engine

    workspace, filters = Workspace.find(), flags.filters(arguments)
    engine = Engine(arguments.engine)
    if engine is not Engine.GPU and (arguments.out or arguments.hip_library):
        raise KreproError("--out and --hip-library are for `--engine gpu`; add that, or drop them")
    with shown("numerics", is_verbose=arguments.verbose) as progress:
        if engine is Engine.GPU:
            prefix = flags.out(arguments) or workspace.root / shard_layout.INSTALL
            library = flags.path(arguments.hip_library)
            result = check.check_on_the_gpu(workspace, filters, prefix, library, progress)
        else:
            result = check.check_on_the_cpu(workspace, filters, engine, arguments.jobs, progress)

    places = {"machine": "as machine code", "gpu": f"on {result.device}"}
    ways = [f"{count} ran {places[name]}" for name, count in sorted(result.engines.items())]
    if result.allowing:
        ways.append(f"{len(result.allowing)} with hazards allowed")
    if result.left_out:
        ways.append(f"{result.left_out} do not ship, and did not run")
    if result.exempt:
        ways.append(f"{plural(len(result.exempt), 'op')} exempt by `reference: false`")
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
        exempt=result.exempt,
        device=result.device,
        left_out=result.left_out,
    )


def attach(arguments: Namespace) -> int:
    from krepro.intake import attach as attaching
    from krepro.reports import regeneration

    names = tuple(split_names(*arguments.accept))
    if (arguments.targets or arguments.arch) and not names:
        raise KreproError("--targets narrows --accept; add that, or drop it")
    accepted = replace(flags.filters(arguments), names=names) if names else None
    with shown("attach", is_verbose=arguments.verbose) as progress:
        result = attaching.attach(
            Workspace.find(), arguments.op, accepted, arguments.jobs, progress
        )
    warn(result.summary.warnings)
    warn_of_quarantined(result.summary.quarantined)
    if result.summary.failures:
        tell(*regeneration.failure_lines(result.summary.failures))
        raise CheckFailedError(
            "a new row failed, so nothing was recorded; mend it, and attach again"
        )
    if not arguments.json:
        if result.linker_comment:
            print_lines([f"toolchain.linker_comment is now {result.linker_comment!r}"])
        print_lines(f"identical: {label}" for label in result.identical)
        print_lines(f"accepted: {label}" for label in result.accepted)
    summary = (
        f"attach: {plural(len(result.identical), 'object')} identical, "
        f"{len(result.accepted)} accepted, {len(result.kept)} kept as shipped"
    )
    return conclude(
        arguments.json,
        result.findings,
        summary,
        linker_comment=result.linker_comment,
        identical=result.identical,
        accepted=result.accepted,
        kept=list(result.kept),
    )
