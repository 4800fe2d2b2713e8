"""Exit 0 when all is well, 1 for findings or a failed compile, 2 for bad usage or set-up."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence

from krepro.cli import interrupts
from krepro.errors import KreproError, explain
from krepro.reports.wording import printable

# What a light install lacks, by its top module. Those of attestations say little by their names.
_NEEDED_FOR = {
    "cryptography": "to sign and verify attestations",
    "dvc": "to reach DVC's cache and remotes",
    "google": "to write and verify attestations",
    "in_toto_attestation": "to write and verify attestations",
    "securesystemslib": "to sign and verify attestations",
}
_WITH_A_RESULT_FILE = (
    "checks.audit",
    "history.rebuild",
    "kernels.compile_one",
    "report.report",
    "stages.install_shards",
)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        interrupts.clean_up_on_ctrl_c()
        gc.disable()  # a command is short and makes few cycles, but many objects to scan
        atexit.register(gc.freeze)  # or Python would scan them all as it ends
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return interrupts.INTERRUPTED


def _run(argv: Sequence[str] | None) -> int:
    from krepro.cli.parser import build_parser

    parser = build_parser()
    if "_ARGCOMPLETE" in os.environ:
        from krepro.cli.completion import complete

        complete(parser)
    words = sys.argv[1:] if argv is None else argv
    try:
        arguments = parser.parse_args(words)
    except SystemExit as ending:
        if ending.code:
            _withdraw_results(words)
        raise
    as_json = getattr(arguments, "json", False)

    def handle() -> int:
        if error := getattr(arguments, "value_error", None):
            raise error
        # Each command imports only what it needs, so that all of them start quickly.
        module, name = arguments.handler.split(".")
        handler = getattr(importlib.import_module(f"krepro.cli.{module}"), name)
        code: int = handler(arguments)
        return code

    def run() -> int:
        return guarded(handle, as_json=as_json)

    def run_with_no_earlier_result() -> int:
        if arguments.handler in _WITH_A_RESULT_FILE:
            from krepro.cli.earlier_results import withdraw_before_the_run

            withdraw_before_the_run(arguments)
        code = guarded(lambda: _logged(run, arguments.log)) if arguments.log else run()
        if code and arguments.handler == "checks.attest":
            from krepro.cli.earlier_results import withdraw_statements

            withdraw_statements(arguments)
        return code

    return guarded(run_with_no_earlier_result, as_json=as_json)


def _withdraw_results(words: Sequence[str]) -> None:
    with contextlib.suppress(ModuleNotFoundError):  # a broken install has written none
        from krepro.cli.earlier_results import withdraw_after_bad_usage

        withdraw_after_bad_usage(words)


def _logged(run: Callable[[], int], log: str) -> int:
    from pathlib import Path

    from krepro.cli.log import copied_to

    with copied_to(Path(log)):
        return run()


def guarded(action: Callable[[], int], *, as_json: bool = False) -> int:
    """Turn an expected failure into a message and an exit code."""
    try:
        code = action()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return interrupts.INTERRUPTED
    except (KreproError, OSError) as error:
        if interrupts.has_come():
            return interrupts.INTERRUPTED
        _report(explain(error), getattr(error, "facts", {}), as_json=as_json)
        return getattr(error, "exit_code", 2)
    except ModuleNotFoundError as error:
        if error.name is None or error.name.partition(".")[0] == "krepro":
            raise  # a bug, which no install would mend
        _report(_explain_absence(error.name), {}, as_json=as_json)
        return 2
    return interrupts.INTERRUPTED if interrupts.has_come() else code


def _report(message: str, facts: Mapping[str, object], *, as_json: bool) -> None:
    print(f"krepro: error: {printable(message)}", file=sys.stderr, flush=True)
    if as_json:
        from krepro.cli.output import print_json

        print_json({"ok": False, "error": message, **facts})


def _explain_absence(module: str) -> str:
    top = module.partition(".")[0]
    need = f"this command needs the Python module {module!r}"
    if top in sys.stdlib_module_names:  # such as fcntl, on Windows
        return f"{need}, which {sys.executable} lacks; run it on Linux, with a complete Python"
    if top in _NEEDED_FOR:
        need += f" {_NEEDED_FOR[top]}"
    return (
        f"{need}, and {sys.executable} lacks it; "
        "for a full install, run `pip install .` with that Python in a clone of krepro"
    )
