"""Run DVC's command line, with krepro's four stages as forks that share one import of krepro.

`python -m krepro.cli.dvc_host repro` does what `dvc repro` does, but saves four starts of Python.
Any other stage runs in a shell, as usual.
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
from typing import NoReturn

from krepro.cli import interrupts
from krepro.cli.main import main
from krepro.cli.parser import build_parser
from krepro.common.linux import die_with
from krepro.storage.dvc.commands import run_command_line

_STAGE_COMMANDS = ("krepro gate", "krepro descriptors", "krepro pack", "krepro check-shards")
_MODULES_OF_THE_STAGES = (
    "krepro.stages.check_shards",
    "krepro.stages.descriptors",
    "krepro.stages.pack",
)


def host() -> int:
    """Fork the server of the stages, run DVC in this process, and return DVC's exit code."""
    interrupts.exit_on_ctrl_c()
    gc.disable()
    client_end, server_end = Pipe()
    parent = os.getpid()
    if os.fork() == 0:
        client_end.close()
        _exit_after(functools.partial(_serve_stages, server_end, parent))
    server_end.close()

    def run_stage(command: str, folder: str, environment: dict[str, str]) -> int:
        sys.stdout.flush()
        client_end.send((command, folder, environment))
        code: int = client_end.recv()
        return code

    return run_command_line(sys.argv[1:], _STAGE_COMMANDS, run_stage)


def _serve_stages(requests: Connection, parent: int) -> int:
    """Import krepro while the parent imports DVC, then run each requested stage in a fork."""
    die_with(parent)
    for name in _MODULES_OF_THE_STAGES:
        importlib.import_module(name)
    build_parser()  # imports the commands
    server = os.getpid()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            command, folder, environment = requests.recv()
            child = os.fork()
            if child == 0:
                _exit_after(functools.partial(_run_stage, server, command, folder, environment))
            _, status = os.waitpid(child, 0)
            requests.send(os.waitstatus_to_exitcode(status))
    return 0


def _run_stage(parent: int, command: str, folder: str, environment: dict[str, str]) -> int:
    die_with(parent)
    os.chdir(folder)
    os.environ.update(environment)
    sys.argv = command.split()
    return main()


def _exit_after(work: Callable[[], int]) -> NoReturn:
    """Exit with a function's result, and skip Python's slow clearing of its modules."""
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
