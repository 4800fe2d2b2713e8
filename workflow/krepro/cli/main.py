"""Exit 0 when all is well, 1 for findings or a failed compile, 2 for bad usage or set-up."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from krepro.cli.parser import build_parser
from krepro.errors import KreproError
from krepro.reports.wording import printable

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        gc.disable()  # a command is short and makes few cycles, but many objects to scan
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    # Each command imports only what it needs, so that all of them start quickly.
    module, name = arguments.handler.split(".")
    handler = getattr(importlib.import_module(f"krepro.cli.{module}"), name)
    as_json = getattr(arguments, "json", False)

    def run() -> int:
        return guarded(lambda: handler(arguments), as_json=as_json)

    return guarded(lambda: _logged(run, arguments.log)) if arguments.log else run()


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
        return _INTERRUPTED
    except (KreproError, OSError) as error:
        message = _explain(error) if isinstance(error, OSError) else str(error)
        print(f"krepro: error: {printable(message)}", file=sys.stderr, flush=True)
        if as_json:
            from krepro.cli.output import print_json

            print_json({"ok": False, "error": message, **getattr(error, "facts", {})})
        return getattr(error, "exit_code", 2)
    return code


def _explain(error: OSError) -> str:
    import errno

    repairs = {
        errno.ENOSPC: "free some space and run it again",
        errno.EDQUOT: "free some space and run it again",
        errno.EACCES: "check its permissions",
        errno.EROFS: "use a folder that can be written",
    }
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}; {repairs.get(error.errno or 0, 'check the path')}"
