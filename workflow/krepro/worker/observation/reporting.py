"""Turn an access log into an observation for the pipeline, and into messages for the user."""

import os

from krepro.common.inputs import without_implied
from krepro.common.responses import Observation
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.observation.host_files import is_system_path


def to_observation(log: AccessLog) -> Observation:
    """Return the inputs and warnings that the pipeline needs from an access log."""
    warnings = [_describe_hidden_path(path) for path in _notable_hidden_paths(log, cause="")]
    if log.unobserved_reason:
        warnings.append(f"was compiled unobserved, as {log.unobserved_reason}")
    return Observation(
        inputs=without_implied(log.inputs),
        gap=log.gap,
        warnings=tuple(warnings),
        left_behind=tuple(sorted(log.left_behind)),
        packages=tuple(sorted(log.unhashed_packages)),
    )


def explain_failure(cause: str, log: AccessLog) -> str:
    """Return a failure's cause, extended by any denied access that may have led to it."""
    if log.error and log.error not in cause:
        return f"{cause}; {log.error}"
    if log.has_tried_the_network:
        return f"{cause}; a compile has no network, so put what it fetches into the repository"
    if cause.startswith("EOFError"):  # `multiprocessing.Manager` reports nothing more than this.
        return f"{cause}; a compile can open no socket, which a `multiprocessing.Manager` needs"
    if hidden_paths := _notable_hidden_paths(log, cause):
        return f"{cause}; it {_describe_hidden_path(hidden_paths[0])}"
    return cause


def _describe_hidden_path(path: str) -> str:
    """Return why a path was hidden from the compile, and how to fix that."""
    if os.path.basename(path).startswith("<"):
        return f"asked for {path}, but a compile sees no name that starts with `<`; rename it"
    if path.startswith(("/dev/", "/proc/", "/sys/")):
        fix = "use `os.urandom` for random bytes, and put any other value into the row"
    elif "/site-packages/" in path:
        fix = "add its package to the toolchain's requirements"
    else:
        fix = "move it into the repository, or name its folder under import_path or include_path"
    return f"asked for {path}, but a compile sees nothing outside the workspace; {fix}"


def _notable_hidden_paths(log: AccessLog, cause: str) -> list[str]:
    """Return the hidden paths that are worth reporting, with the likeliest culprit first.

    Paths that `cause` mentions come first. Any other system path is left out, because compilers
    probe such paths in every run.
    """
    paths = sorted(log.hidden)
    mentioned = [path for path in paths if f"'{os.path.basename(path)}'" in cause or path in cause]
    mentioned.sort(key=len, reverse=True)
    return mentioned + [path for path in paths if not is_system_path(path)]
