"""Projects that use a shared cache, and its entries."""

import shutil

from krepro.common.cache import Cache
from krepro.storage.cache import entries
from krepro.storage.cache.session import close_cache


def share(project, location, *, writes=False):
    """Give a project a shared cache, and an empty local one."""
    shutil.rmtree(project.cache, ignore_errors=True)
    project.env |= {"KREPRO_SHARED_CACHE": str(location)}
    project.env |= {"KREPRO_SHARED_CACHE_WRITE": str(int(writes))}
    return project


def regenerate(project, **goal):
    """Return the counts of compiled and of cached objects, and the warnings about the cache."""
    close_cache()
    with project.entered():
        summary = project.regenerate(**goal)
    return summary.compiled, summary.cached, close_cache()


def rewrite(path, change):
    """Change the newest version of an entry as a faulty writer would: its checksum is right."""
    cache, kind = Cache(path.parents[3]), path.parents[1].name
    newest, *older = entries.unpack(cache.get(kind, path.name))
    cache.put(kind, path.name, entries.pack(newest._replace(content=change(newest.content)), older))
