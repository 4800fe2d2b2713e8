"""The command of the rule `stages`. It only waits for DVC, so it imports little."""

import sys
from argparse import Namespace
from pathlib import Path

from krepro.cli.output import tell
from krepro.regen.run_folder import Run
from krepro.stages.dvc_repro import repro


def stages_job(arguments: Namespace) -> int:
    root = Path.cwd()
    Run(root, arguments.run).join()
    if not arguments.has_ops:
        print("There is no op yet. Add a folder with an op.yaml under flydsl/ or rocke/.")
        return 0
    if repro(root, "krepro.cli.dvc_host" if sys.platform == "linux" else "dvc", _show):
        return 0
    tell("stages: FAILED, for the cause above; the shards in build/install are not to be shipped")
    return 1


def _show(line: str) -> None:
    print(line, end="", flush=True)
