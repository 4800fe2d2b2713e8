"""Find an object in the cache by its row and its inputs, with no worker.

There is no look-up by the IR that a source emits. A source shares its process with the code
generator, and can change that in ways which no cache key could cover.
"""

import functools
from dataclasses import replace

from krepro import bundled
from krepro.common.answers import FORM, Compiled, decode, encode
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, sha256
from krepro.model.workspace import Workspace
from krepro.toolchain.client import Task

_VERSIONS_KEPT = 8  # of one row's inputs, for those who switch between branches
_RUN_IN_A_COMPILE = ("authoring", "common", "worker")

_Version = tuple[str, Compiled]  # an object's SHA-256, and the answer without its bytes


def recall(cache: Cache, workspace: Workspace, task: Task) -> Compiled | None:
    """Return an earlier compile's answer, if all that it saw is still the same."""
    for digest, answer in _versions(cache, task):
        if not workspace.changes(answer.observation.inputs):
            code = cache.get("code", digest)
            return None if code is None else replace(answer, code=code)
    return None


def remember(cache: Cache, task: Task, answer: Compiled) -> None:
    """Keep an answer, unless its compile may have had inputs that it does not list."""
    seen = answer.observation
    if seen.gap or seen.left_behind:
        return
    digest = sha256(answer.code)
    cache.put("code", digest, answer.code)
    # Warnings speak of this machine, and others may share the cache.
    newest = replace(answer, code=b"", observation=replace(seen, warnings=()))
    others = [each for each in _versions(cache, task) if each[1].observation.inputs != seen.inputs]
    cache.put("rows", _key(task), encode(((digest, newest), *others)[:_VERSIONS_KEPT]))


def _versions(cache: Cache, task: Task) -> tuple[_Version, ...]:
    content = cache.get("rows", _key(task))
    versions: tuple[_Version, ...] = decode(content) if content else ()
    return versions


def _key(task: Task) -> str:
    recipe = task.setup.recipe
    tools = [recipe.compiler_identity, task.setup.toolchain.python_version, _worker_digest()]
    row = [task.folder.path, task.row.values, task.row.cells]
    return digest_of([FORM, *tools, recipe.settings, *row])


@functools.cache
def _worker_digest() -> str:
    """Return the digest of krepro's own code that runs in a compile's process."""
    folders = (bundled.PACKAGE / name for name in _RUN_IN_A_COMPILE)
    sources = sorted(source for folder in folders for source in folder.rglob("*.py"))
    return digest_of([sha256(source.read_bytes()) for source in sources])
