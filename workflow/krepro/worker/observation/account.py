"""Tell the pipeline, and the user, what was seen of a compile."""

import os
from collections.abc import Iterator

from krepro.common.answers import Observation
from krepro.common.inputs import without_implied
from krepro.worker.observation.host import is_of_the_system
from krepro.worker.observation.seen import Seen

_REMEDY = "move it into the repository, or name its folder under import_path or include_path"


def observation_of(seen: Seen) -> Observation:
    warnings = [_hidden(path) for path in _hidden_files(seen, cause="")]
    if seen.blindness:
        warnings.append(f"was compiled unobserved, as {seen.blindness}")
    return Observation(
        inputs=without_implied(seen.inputs),
        gap=seen.gap,
        warnings=tuple(warnings),
        left_behind=tuple(sorted(seen.left_behind)),
        packages=tuple(sorted(seen.packages)),
    )


def explained(cause: str, seen: Seen) -> str:
    """Return a failure's cause, with whatever was kept from the compile and may have led to it."""
    if seen.fault and seen.fault not in cause:
        return f"{cause}; {seen.fault}"
    if seen.has_tried_the_network:
        return f"{cause}; a compile has no network, so put what it fetches into the repository"
    if cause.startswith("EOFError"):  # all that `multiprocessing.Manager` says
        return f"{cause}; a compile can open no socket, which a `multiprocessing.Manager` needs"
    path = next(_hidden_files(seen, cause), None)
    return cause if path is None else f"{cause}; it {_hidden(path)}"


def _hidden(path: str) -> str:
    if os.path.basename(path).startswith("<"):
        return f"asked for {path}, but a compile sees no name that starts with `<`; rename it"
    remedy = _REMEDY
    if path.startswith(("/dev/", "/proc/", "/sys/")):
        remedy = "use `os.urandom` for random bytes, and put any other value into the row"
    elif "/site-packages/" in path:
        remedy = "add its package to the toolchain's requirements"
    return f"asked for {path}, but a compile sees nothing outside the workspace; {remedy}"


def _hidden_files(seen: Seen, cause: str) -> Iterator[str]:
    """Yield those that the cause names first, then those that no compiler probes by itself."""
    paths = sorted(seen.hidden)
    quoted = (path for path in paths if f"'{os.path.basename(path)}'" in cause or path in cause)
    yield from sorted(quoted, key=len, reverse=True)
    yield from (path for path in paths if not is_of_the_system(path))
