"""Run `make` first. Exits 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    checks,
    faults,
    history,
    lint_faults,
    loop,
    packing,
    regeneration,
    releases,
    review,
    shared_cache,
    startup,
    tables,
    workers,
)

BENCHMARKS = {
    "idle": loop.nothing_to_do,
    "row": loop.one_row,
    "rows": loop.many_rows,
    "cold": regeneration.against_baseline,
    "cores": regeneration.two_cores,
    "object": workers.per_object,
    "observe": workers.observation,
    "cluster": workers.cluster,
    "shared-cache": shared_cache.new_runner,
    "writer": packing.writer,
    "scale": packing.scale,
    "start": startup.start,
    "audit": history.audit,
    "verify": releases.verify,
    "sbom": releases.sbom,
    "trace": history.trace,
    "catalog": tables.catalog,
    "trends": tables.trends,
    "faults": faults.planted,
    "numerics": checks.numerics_speed,
    "lint": checks.lint_speed,
    "lint-size": checks.lint_scaling,
    "lint-faults": lint_faults.planted,
    "isa": review.changed_instructions,
    "pc": review.source_lines,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:12} {work.__doc__}" for name, work in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--rocm-kpack", metavar="DIR", help="the folder that holds rocm_kpack/")
    arguments = parser.parse_args()
    sys.path += [arguments.rocm_kpack] if arguments.rocm_kpack else []
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"unknown benchmark {unknown.pop()}; known: {', '.join(BENCHMARKS)}")
    all_hold = True
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            for result in BENCHMARKS[name](Path(scratch)):
                print(result, flush=True)
                all_hold &= result.holds
    return 0 if all_hold else 1


sys.exit(main())
