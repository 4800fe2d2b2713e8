"""Find where a builder and its spec class are defined, as upstream's `effective_spec` records it."""

import inspect
import io
import sys
from typing import Any

from krepro.common.digests import source_digest
from krepro.common.responses import Definition, Definitions


def find_definitions(builder: Any, spec: Any) -> Definitions | None:
    """Return the module, name and source digest of a builder and of a spec's class.

    Return None if either has no source file, as when `exec` or `functools.partial` created it.
    """
    try:
        return Definitions(_definition_of(inspect.unwrap(builder)), _definition_of(type(spec)))
    except (AttributeError, KeyError, OSError, TypeError):
        return None


def _definition_of(defined: Any) -> Definition:
    """Return where a function or a class is defined."""
    module: Any = sys.modules[defined.__module__]
    # Unlike `open(..., "rb")`, `open_code` does not make the file's line endings an input.
    with io.open_code(module.__file__) as file:
        content = file.read()
    return Definition(defined.__module__, defined.__qualname__, source_digest(content))
