"""Turn an expected failure into a message and an exit code, so that users see no traceback."""

import os
import sys
from collections.abc import Callable, Mapping

from krepro.cli import interrupts
from krepro.errors import KreproError, explain
from krepro.reports.wording import printable

# Why krepro needs the modules that a light install lacks, where the name alone says little.
_PURPOSE_OF_MODULE = {
    "cryptography": "to sign and verify attestations",
    "cyclonedx": "to write SBOMs",
    "dvc": "to reach DVC's cache and remotes",
    "google": "to write and verify attestations",
    "in_toto_attestation": "to write and verify attestations",
    "securesystemslib": "to sign and verify attestations",
}


def exit_code_of(action: Callable[[], int], *, as_json: bool = False) -> int:
    """Run an action and return its exit code, or print why it failed and return the error's code."""
    try:
        code = action()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits, which would fail with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return interrupts.INTERRUPTED
    except (KreproError, OSError) as error:
        if interrupts.was_interrupted():
            return interrupts.INTERRUPTED
        _print_error(explain(error), getattr(error, "facts", {}), as_json=as_json)
        return getattr(error, "exit_code", 2)
    except ModuleNotFoundError as error:
        if error.name is None or error.name.partition(".")[0] == "krepro":
            raise  # this is a bug, which no install would fix
        _print_error(_explain_missing_module(error.name), {}, as_json=as_json)
        return 2
    return interrupts.INTERRUPTED if interrupts.was_interrupted() else code


def _print_error(message: str, json_fields: Mapping[str, object], *, as_json: bool) -> None:
    print(f"krepro: error: {printable(message)}", file=sys.stderr, flush=True)
    if as_json:
        from krepro.cli.output import print_json

        print_json({"ok": False, "error": message, **json_fields})


def _explain_missing_module(module: str) -> str:
    package = module.partition(".")[0]
    need = f"this command needs the Python module {module!r}"
    if package in sys.stdlib_module_names:  # such as fcntl, on Windows
        return f"{need}, which {sys.executable} lacks; run it on Linux, with a complete Python"
    if package in _PURPOSE_OF_MODULE:
        need += f" {_PURPOSE_OF_MODULE[package]}"
    return (
        f"{need}, and {sys.executable} lacks it; "
        "for a full install, run `pip install .` with that Python in a clone of krepro"
    )
