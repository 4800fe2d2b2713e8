"""Say where a builder and its spec class are defined, as upstream's `effective_spec` does."""

import inspect
import io
import sys
from typing import Any

from krepro.common.answers import Definition, Definitions
from krepro.common.digests import source_digest


def definitions_of(builder: Any, spec: Any) -> Definitions | None:
    """None if one of them has no file, as when `exec` or `functools.partial` has made it."""
    try:
        return Definitions(_definition(inspect.unwrap(builder)), _definition(type(spec)))
    except (AttributeError, KeyError, OSError, TypeError):
        return None


def _definition(thing: Any) -> Definition:
    module: Any = sys.modules[thing.__module__]
    with io.open_code(module.__file__) as file:  # as a source, whose line endings do not count
        content = file.read()
    return Definition(thing.__module__, thing.__qualname__, source_digest(content))
