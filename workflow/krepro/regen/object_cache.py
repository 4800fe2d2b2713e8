"""Store compiled objects in the cache, and look them up by row and inputs without a worker.

There is no look-up by the IR that a source emits. A source runs in the same process as the code
generator, and can change the generator in ways that no cache key could cover.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from krepro.common.digests import digest_of
from krepro.common.launch import Launch
from krepro.common.responses import RESPONSE_FORMAT, Compiled, decode, encode
from krepro.errors import FormatError
from krepro.formats.amdgpu import TARGETS
from krepro.model import launch_json
from krepro.model.workspace import Workspace
from krepro.storage.cache.code_digest import code_digest
from krepro.storage.cache.entries import Version, variant_of
from krepro.storage.cache.results import Kind, Query, ResultCache
from krepro.storage.cache.untrusted import require_type, stays_within
from krepro.toolchain.client import Task

# The code that runs in a compile's process, and the code that sets that process up.
_PACKAGES_OF_A_COMPILE = ("authoring", "common", "toolchain", "worker")


def query_for(
    workspace: Workspace, task: Task, accepts_shared: Callable[[Compiled], bool]
) -> Query[Compiled]:
    """Return the query for an earlier compile of this task whose inputs are all unchanged."""

    def read(content: bytes) -> Compiled | None:
        compiled = _decode(content)
        return None if workspace.changes(compiled.observation.inputs) else compiled

    def read_and_accept(content: bytes) -> Compiled | None:
        compiled = read_shared(workspace, task, content)
        return compiled if compiled and accepts_shared(compiled) else None

    return Query(Kind.OBJECTS, cache_key(task), read, read_and_accept)


def read_shared(workspace: Workspace, task: Task, content: bytes) -> Compiled | None:
    """Return another machine's compile, or None if its inputs differ. Raise if it is malformed."""
    compiled = _decode(content)
    _require_portable(workspace, task, compiled)
    return None if workspace.changes(compiled.observation.inputs) else compiled


def store(
    cache: ResultCache, workspace: Workspace, task: Task, compiled: Compiled, *, has_passed: bool
) -> None:
    """Store a compiled object, unless its compile may have had inputs that its record does not list.

    It is shared only if it `has_passed` its op's checks.
    """
    observation = compiled.observation
    if observation.gap or observation.left_behind:
        return
    # Warnings are about this machine, and other machines may share the cache.
    record = replace(compiled, code=b"", observation=replace(observation, warnings=()))
    version = Version(variant_of(observation.inputs), encode(record) + b"\n" + compiled.code)
    is_shareable = has_passed and cache.shares
    try:
        if is_shareable:
            _require_portable(workspace, task, record)
    except FormatError:
        is_shareable = False
    cache.store(Kind.OBJECTS, cache_key(task), version, is_shareable=is_shareable)


def cache_key(task: Task) -> str:
    """Return a digest of everything that decides a task's result, except its inputs."""
    recipe = task.setup.recipe
    code = code_digest(*_PACKAGES_OF_A_COMPILE)
    tools = [recipe.compiler_identity, task.setup.toolchain.python_version, code]
    row = [task.folder.path, TARGETS[task.folder.target].members, task.row.values, task.row.cells]
    return digest_of([RESPONSE_FORMAT, *tools, recipe.settings, *row])


def _decode(content: bytes) -> Compiled:
    record, _, code = content.partition(b"\n")
    compiled: Compiled = replace(decode(record), code=code)
    return compiled


def _require_portable(workspace: Workspace, task: Task, compiled: Compiled) -> None:
    """Raise unless a compile's record is one that may pass from one machine to another."""
    require_type(compiled, Compiled)
    observation = compiled.observation
    if observation.gap or observation.left_behind or observation.warnings:
        raise FormatError("holds what is never stored")
    if not stays_within(observation.inputs, workspace.root, task.setup.repository):
        raise FormatError("has an input outside the repository")
    for launch in compiled.launches:
        _require_recordable(launch)


@functools.lru_cache(maxsize=256)
def _require_recordable(launch: Launch) -> None:
    """Raise unless a lock with this launch could be written and read again."""
    launch_json.read(launch_json.write(launch))
