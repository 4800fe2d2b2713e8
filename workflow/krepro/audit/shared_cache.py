"""Compare the shared cache's objects with those of a finished rebuild."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from krepro.common.digests import digest_of, sha256
from krepro.common.requests import Row
from krepro.common.responses import Compiled
from krepro.model import launch_json
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.provenance.search import Hit
from krepro.regen import object_cache
from krepro.storage.cache.protocol import removal_words
from krepro.storage.cache.results import Kind
from krepro.storage.cache.session import open_cache
from krepro.toolchain.client import Task
from krepro.toolchain.setup import setup_for


class Fingerprint(NamedTuple):
    """The digests of what a compile gave, which are small enough to keep for every object."""

    code: str
    record: str  # of all else that gets into a lock, except the inputs


def fingerprint_of(compiled: Compiled) -> Fingerprint:
    """Return the digests by which two compiles of one row are compared."""
    launches = [launch_json.write(launch) for launch in compiled.launches]
    record = [compiled.row, compiled.spec, compiled.symbol, compiled.ir_sha256, launches]
    return Fingerprint(sha256(compiled.code), digest_of([record, repr(compiled.definitions)]))


def check_shared_cache(
    workspace: Workspace, hits: Iterable[Hit], rebuilt: Mapping[str, Fingerprint]
) -> Iterator[Finding]:
    """Yield a finding for each object that the shared cache would serve in another form.

    `rebuilt` has the fingerprint of each rebuilt object, by its label.
    """
    cache = open_cache()
    if not cache.has_shared:
        return
    tasks = _tasks_of(workspace, [hit for hit in hits if hit.label in rebuilt])
    keys = (((hit, task), object_cache.cache_key(task)) for hit, task in tasks)
    for (hit, task), versions in cache.list_shared(Kind.OBJECTS, keys):
        for version in versions:
            if difference := _difference(workspace, task, version.content, rebuilt[hit.label]):
                message = f"the shared cache has {difference}"
                repair = command(*removal_words(object_cache.cache_key(task)))
                yield Finding(Code.SHARED_CACHE_DIFFERS, hit.path, message, repair)
                break


def _tasks_of(workspace: Workspace, hits: Iterable[Hit]) -> Iterator[tuple[Hit, Task]]:
    """Yield each object with the task by which a regeneration would look it up.

    An object of an earlier recipe is left out: its rebuild repeats that recipe, and today's differs.
    """
    by_folder: dict[Folder, list[Hit]] = {}
    for hit in hits:
        by_folder.setdefault(hit.folder, []).append(hit)
    for folder, folder_hits in sorted(by_folder.items()):
        op = workspace.ops[folder.op_path]
        setup = setup_for(workspace, op)
        instances = {instance.name: instance for instance in op.instances_for(folder.target)}
        for hit in folder_hits:
            if hit.lock.recipe == setup.recipe and not hit.built.quirks:
                instance = instances[hit.built.name]
                row = Row(instance.row, instance.cells, is_recorded=False)
                yield hit, Task(folder, instance.name, row, setup)


def _difference(
    workspace: Workspace, task: Task, content: bytes, rebuilt: Fingerprint
) -> str | None:
    """Return how one version of an entry disagrees with the rebuild, or None if it does not."""
    try:
        compiled = object_cache.read_shared(workspace, task, content)
    except Exception:  # Bytes from another machine can fail the decoder in any way.
        return "a malformed entry for it"
    if compiled is None:
        return None
    cached = fingerprint_of(compiled)
    if cached.code != rebuilt.code:
        return f"it as {cached.code[:16]}, but a rebuild gives {rebuilt.code[:16]}"
    if cached.record != rebuilt.record:
        return "its bytes, but with another row, spec, symbol, IR or launch than a rebuild gives"
    return None
