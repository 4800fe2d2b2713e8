"""Store compiled objects in the cache, and look them up by row and inputs without a worker.

There is no look-up by the IR that a source emits. A source runs in the same process as the code
generator, and can change the generator in ways that no cache key could cover.
"""

import functools
from dataclasses import replace
from pathlib import Path

from krepro import bundled
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, sha256
from krepro.common.responses import RESPONSE_FORMAT, Compiled, decode, encode
from krepro.model.workspace import Workspace
from krepro.toolchain.client import Task

# A row keeps several versions, so that switching between branches compiles nothing.
_MAX_VERSIONS_PER_ROW = 8
_PACKAGES_RUN_IN_WORKER = ("authoring", "common", "worker")

_Version = tuple[str, Compiled]  # an object's SHA-256, and its record without the code


def look_up(cache: Cache, workspace: Workspace, task: Task) -> Compiled | None:
    """Return the result of an earlier compile of this task whose inputs are all unchanged."""
    for digest, compiled in _read_versions(cache, task):
        if not workspace.changes(compiled.observation.inputs):
            code = cache.get("code", digest)
            return None if code is None else replace(compiled, code=code)
    return None


def store(cache: Cache, task: Task, compiled: Compiled) -> None:
    """Store a compiled object, unless its compile may have had inputs that its record does not list."""
    observation = compiled.observation
    if observation.gap or observation.left_behind:
        return
    digest = sha256(compiled.code)
    cache.put("code", digest, compiled.code)
    # Warnings are about this machine, and other machines may share the cache.
    newest = replace(compiled, code=b"", observation=replace(observation, warnings=()))
    versions = [(digest, newest)]
    for older_digest, older in _read_versions(cache, task):
        if older.observation.inputs != observation.inputs:
            versions.append((older_digest, older))
    cache.put("rows", _cache_key(task), encode(tuple(versions[:_MAX_VERSIONS_PER_ROW])))


def _read_versions(cache: Cache, task: Task) -> tuple[_Version, ...]:
    """Return a row's cached results, newest first. Each one has different inputs."""
    content = cache.get("rows", _cache_key(task))
    versions: tuple[_Version, ...] = decode(content) if content else ()
    return versions


def _cache_key(task: Task) -> str:
    """Return a digest of everything that decides a task's result, except its inputs."""
    recipe = task.setup.recipe
    tools = [recipe.compiler_identity, task.setup.toolchain.python_version, _worker_digest()]
    row = [task.folder.path, task.row.values, task.row.cells]
    return digest_of([RESPONSE_FORMAT, *tools, recipe.settings, *row])


@functools.cache
def _worker_digest() -> str:
    """Return the digest of krepro's own code that runs in a compile's process."""
    sources: list[Path] = []
    for package in _PACKAGES_RUN_IN_WORKER:
        sources += (bundled.PACKAGE / package).rglob("*.py")
    return digest_of([sha256(source.read_bytes()) for source in sorted(sources)])
