"""Commands that check the catalog as a whole."""

import sys
from argparse import Namespace

from krepro.cli.output import conclude, plural
from krepro.cli.workspace import names
from krepro.model.workspace import Workspace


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
