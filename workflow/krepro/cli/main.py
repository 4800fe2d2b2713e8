"""The entry point of `krepro`: parse the command line, and run the command that it names."""

import argparse
import atexit
import contextlib
import gc
import io
import os
import sys
from collections.abc import Sequence

from krepro.cli import interrupts
from krepro.cli.failures import exit_code_of


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. Without `argv`, the command is this process's own."""
    if argv is None:
        _prepare_the_process()
        argv = sys.argv[1:]
    try:
        arguments = _parse(argv)
        return exit_code_of(lambda: _run(arguments), as_json=arguments.json)
    except KeyboardInterrupt:
        return interrupts.INTERRUPTED


def _prepare_the_process() -> None:
    interrupts.clean_up_on_ctrl_c()
    # A command is short and makes few reference cycles, but it makes many objects for the
    # garbage collector to scan, both while it runs and as Python exits.
    gc.disable()
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    """Return the parsed command line. It exits instead after a usage error, `--help` or a Tab."""
    from krepro.cli.parser import build_parser

    parser = build_parser()
    if "_ARGCOMPLETE" in os.environ:
        from krepro.cli.completion import complete

        complete(parser)
    try:
        return parser.parse_args(argv)
    except SystemExit as ending:
        if ending.code:
            with contextlib.suppress(ModuleNotFoundError):  # a broken install has written no result
                from krepro.cli.stale_results import invalidate_after_usage_error

                invalidate_after_usage_error(argv)
        raise


def _run(arguments: argparse.Namespace) -> int:
    """Run the command between the hooks that it has declared, and return its exit code."""
    if arguments.before_run:
        arguments.before_run(arguments)
    code = exit_code_of(lambda: _run_with_log(arguments), as_json=arguments.json)
    if code and arguments.after_failure:
        arguments.after_failure(arguments)
    return code


def _run_with_log(arguments: argparse.Namespace) -> int:
    """Run the command, and copy its output and its error message to the file of `--log`."""
    from krepro.cli import log

    with log.copied_to(arguments.log) if arguments.log else contextlib.nullcontext():
        return exit_code_of(lambda: _call_handler(arguments), as_json=arguments.json)


def _call_handler(arguments: argparse.Namespace) -> int:
    from krepro.storage.cache.session import close_cache

    if arguments.value_error:
        raise arguments.value_error
    try:
        code: int = arguments.handler(arguments)
    finally:
        if warnings := close_cache(finishes_writes=not interrupts.was_interrupted()):
            from krepro.cli.output import warn

            warn(warnings)
    return code
