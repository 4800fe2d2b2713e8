"""`krepro numerics`: run objects, and compare their results with their op's reference."""

from argparse import Namespace
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.progress import show_progress
from krepro.cli.shared_flags import optional_path
from krepro.errors import KreproError
from krepro.reports.wording import plural

if TYPE_CHECKING:
    from krepro.numerics.check import NumericsSummary


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "numerics", run, "run kernels against their references", example="--names '*_f32_*'"
    )
    parser.add_argument(
        "--engine",
        choices=("machine", "gpu"),
        default="machine",
        help="run the machine code on the CPU, or on a GPU (default: machine)",
    )
    shared_flags.add_lines(parser)
    shared_flags.add_unconfined(parser)
    shared_flags.add_filters(parser)
    shared_flags.add_name_list(parser, "--names", "only these objects; * is any text")
    shared_flags.add_jobs(parser, "check")
    shared_flags.add_verbose(parser)
    shared_flags.add_hip_library(parser)
    shared_flags.add_out(parser, "where the GPU engine finds the shards", "build/install")


def run(arguments: Namespace) -> int:
    from krepro.model import shard_layout
    from krepro.model.workspace import Workspace
    from krepro.numerics import check
    from krepro.numerics.runs import Engine

    workspace, filters = Workspace.find(), shared_flags.read_filters(arguments)
    engine = Engine(arguments.engine)
    if engine is not Engine.GPU and (arguments.out or arguments.hip_library):
        raise KreproError("--out and --hip-library are for `--engine gpu`; add that, or drop them")
    if arguments.unconfined and not arguments.lines:
        raise KreproError("--unconfined is for --lines; add that flag, or drop it")
    with show_progress("numerics", is_verbose=arguments.verbose) as progress:
        if engine is Engine.GPU:
            prefix = optional_path(arguments.out) or workspace.root / shard_layout.INSTALL
            library = optional_path(arguments.hip_library)
            result = check.check_on_gpu(workspace, filters, prefix, library, progress)
        else:
            runner = shared_flags.read_runner(arguments)
            result = check.check_on_cpu(workspace, filters, arguments.jobs, progress, runner)
    findings = result.findings
    if arguments.lines:
        from krepro.provenance.finding_origins import with_origins
        from krepro.provenance.recompile import CompileConditions

        conditions = CompileConditions(arguments.jobs, is_trusted=arguments.unconfined)
        findings = with_origins(workspace, findings, conditions)
    return print_verdict(
        arguments.json,
        findings,
        _summary(result),
        passed=result.passed,
        cached=result.cached,
        cases=result.cases,
        sampled=result.sampled,
        allowing=result.allowing,
        engines=dict(result.engines),
        not_covered=result.not_covered,
        exempt=result.exempt,
        device=result.device,
        left_out=result.left_out,
    )


def _summary(result: "NumericsSummary") -> str:
    places = {"machine": "as machine code", "gpu": f"on {result.device}"}
    details = [f"{count} ran {places[name]}" for name, count in sorted(result.engines.items())]
    if result.allowing:
        details.append(f"{len(result.allowing)} with hazards allowed")
    if result.left_out:
        details.append(f"{result.left_out} do not ship, and did not run")
    if result.not_covered:
        details.append(f"{plural(len(result.not_covered), 'object')} not covered, and so unchecked")
    if result.exempt:
        details.append(f"{plural(len(result.exempt), 'op')} exempt by `reference: false`")
    return (
        f"numerics: {plural(result.passed, 'object')} passed {plural(result.cases, 'case')} "
        f"({result.cached} from the cache; {len(result.sampled)} on sampled workgroups only); "
        + ", ".join(details)
    )
