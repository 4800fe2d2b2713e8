"""The only module that imports DVC, whose Python interface has no public way to do these things.

pyproject.toml caps DVC at the release that is tested, and `make test-newest` tries the newest one.
DVC is slow to import and absent from a light install, so each function imports it late.
"""

from collections.abc import Callable, Collection
from typing import Any

# It takes a stage's command, working folder and environment, and returns an exit code.
StageRunner = Callable[[str, str, dict[str, str]], int]


def run_command_line(argv: list[str], commands: Collection[str], run_stage: StageRunner) -> int:
    """Run DVC's command line in this process, and hand the given stage commands to `run_stage`."""
    from dvc.cli import main
    from dvc.stage import run
    from dvc.stage.exceptions import StageCmdFailedError

    run_in_a_shell = run._run

    def run_command(executable: str, command: str, /, **options: Any) -> None:
        if command not in commands:
            run_in_a_shell(executable, command, **options)
            return
        exit_code = run_stage(command, options["cwd"], options["env"])
        if exit_code:
            raise StageCmdFailedError(command, exit_code)

    run._run = run_command
    code: int = main(argv)
    return code
