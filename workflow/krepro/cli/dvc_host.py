"""DVC's own command, but krepro's four stages run in forks that share one import of krepro.

`python -m krepro.cli.dvc_host repro` does what `dvc repro` does. Any other stage gets its shell.
"""

import contextlib
import functools
import gc
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from krepro.cli import interrupts
from krepro.cli.main import main
from krepro.common.linux import die_with

_STAGES = ("krepro gate", "krepro descriptors", "krepro pack", "krepro check-shards")
_THEIR_MODULES = (
    "krepro.cli.parser",
    "krepro.cli.stages",
    "krepro.stages.check_shards",
    "krepro.stages.descriptors",
    "krepro.stages.pack",
)


def host() -> int:
    interrupts.end_on_ctrl_c()
    gc.disable()
    ours, theirs = Pipe()
    parent = os.getpid()
    if os.fork() == 0:
        ours.close()
        _exit_after(functools.partial(_serve_stages, theirs, parent))
    theirs.close()

    from dvc.cli import main as dvc
    from dvc.stage import run

    if hasattr(run, "_run"):  # it is private to DVC, and only saves time
        run._run = functools.partial(_run_a_command, ours, run._run)
    code: int = dvc(sys.argv[1:])
    return code


def _run_a_command(
    server: Connection,
    in_a_shell: Callable[..., None],
    executable: str,
    command: str,
    **options: Any,
) -> None:
    from dvc.stage.exceptions import StageCmdFailedError

    if command not in _STAGES:
        in_a_shell(executable, command, **options)
        return
    sys.stdout.flush()
    server.send((command, options["cwd"], options["env"]))
    if code := server.recv():
        raise StageCmdFailedError(command, code)


def _serve_stages(requests: Connection, parent: int) -> int:
    """It imports krepro while its parent imports DVC."""
    die_with(parent)
    for name in _THEIR_MODULES:
        importlib.import_module(name)
    server = os.getpid()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            stage = functools.partial(_run_a_stage, server, *requests.recv())
            child = os.fork() or _exit_after(stage)
            requests.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return 0


def _run_a_stage(parent: int, command: str, folder: str, environment: dict[str, str]) -> int:
    die_with(parent)
    os.chdir(folder)
    os.environ.update(environment)
    sys.argv = command.split()
    return main()


def _exit_after(work: Callable[[], int]) -> NoReturn:
    """Without Python's slow clearing of its modules."""
    code = 1
    try:
        code = work()
        sys.stdout.flush()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    _exit_after(host)
