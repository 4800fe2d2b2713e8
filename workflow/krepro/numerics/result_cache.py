"""Store the machine engine's results in the cache, and look them up.

Only a result that spares a run is shared. A failure may come from this machine, as a timeout does,
and stays in the local cache for `krepro report`.
"""

from dataclasses import replace

from krepro.common.cache import Cache
from krepro.common.responses import (
    CannotRun,
    CasesRun,
    Failed,
    NumericsOutcome,
    Uncovered,
    decode,
    encode,
)
from krepro.errors import FormatError
from krepro.model.workspace import Workspace
from krepro.numerics.cache_keys import early_failure_key, result_key
from krepro.numerics.subjects import Subject
from krepro.storage.cache.entries import Version, variant_of
from krepro.storage.cache.results import Kind, Query
from krepro.storage.cache.session import open_cache
from krepro.storage.cache.untrusted import require_type, stays_within
from krepro.storage.files import cache_folder

_EARLY_FAILURES = "numerics-failures"  # the kind of their entries

_Finished = CasesRun | Uncovered


def is_reusable(outcome: NumericsOutcome) -> bool:
    """Return whether a cached outcome spares a new run, which a failure does not."""
    return isinstance(outcome, Uncovered) or (isinstance(outcome, CasesRun) and outcome.has_passed)


def query_for(workspace: Workspace, subject: Subject) -> Query[_Finished]:
    """Return the query for a run that went through the cases, and whose inputs are unchanged."""

    def read(content: bytes) -> _Finished | None:
        outcome: _Finished = decode(content)
        return None if workspace.changes(outcome.observation.inputs) else outcome

    def read_shared(content: bytes) -> _Finished | None:
        outcome: _Finished = decode(content)
        require_type(outcome, _Finished)
        if outcome.observation.gap or not _has_portable_inputs(workspace, subject, outcome):
            raise FormatError("holds what is never shared")
        if not is_reusable(outcome) or workspace.changes(outcome.observation.inputs):
            return None
        return outcome

    return Query(Kind.NUMERICS, result_key(subject), read, read_shared)


def load_early_failure(workspace: Workspace, subject: Subject) -> CannotRun | Failed | None:
    """Return the outcome of this machine's last run, if that ended before its cases."""
    content = Cache(cache_folder()).get(_EARLY_FAILURES, early_failure_key(workspace, subject))
    return decode(content) if content else None


def store(workspace: Workspace, subject: Subject, outcome: NumericsOutcome | None) -> None:
    """Store a run, unless some of its inputs may have gone unobserved. None is no run at all."""
    if isinstance(outcome, _Finished) and outcome.observation.gap is None:
        subject.task.setup.toolchain.require_packages(outcome.observation.packages)
        # Warnings are about this machine, and other machines may share the cache.
        record = replace(outcome, observation=replace(outcome.observation, warnings=()))
        version = Version(variant_of(outcome.observation.inputs), encode(record))
        is_shareable = is_reusable(outcome) and _has_portable_inputs(workspace, subject, outcome)
        open_cache().store(Kind.NUMERICS, result_key(subject), version, is_shareable=is_shareable)

    # An empty entry erases the early failure of a previous run.
    entry = encode(outcome) if isinstance(outcome, CannotRun | Failed) else b""
    Cache(cache_folder()).put(_EARLY_FAILURES, early_failure_key(workspace, subject), entry)


def _has_portable_inputs(workspace: Workspace, subject: Subject, outcome: _Finished) -> bool:
    return stays_within(outcome.observation.inputs, workspace.root, subject.task.setup.repository)
