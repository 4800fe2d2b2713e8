"""Lay out the cache's size, and its hits and misses."""

from krepro.common import Json
from krepro.reports.wording import plural
from krepro.setup.prune_cache import Usage
from krepro.storage.cache.counters import ANY_KIND, Counts, Event
from krepro.storage.cache.results import Kind
from krepro.storage.cache.settings import SharedSettings

_EVENTS_OF_A_KIND = [event for event in Event if event is not Event.SHARED_ERROR]


def as_lines(usage: Usage, shared: SharedSettings | None, counts: Counts) -> list[str]:
    """Return the size, the shared cache's place, and a table of the counts."""
    size = f"cache: {usage.bytes / 2**20:.1f} MiB in {plural(usage.entries, 'file')}, in {usage.folder}"
    if usage.removed_entries:
        size += f"; {usage.removed_bytes / 2**20:.1f} MiB removed"
    place = "none"
    if shared:
        place = f"{shared.location}, {'read and written' if shared.is_writable else 'read-only'}"
    if errors := counts[ANY_KIND, Event.SHARED_ERROR]:
        place += f"; {plural(errors, 'error')}"
    titles = [event.replace("_", " ") for event in _EVENTS_OF_A_KIND]
    lines = [size, f"shared cache: {place}", "  ".join([" " * 8, *titles])]
    for kind in Kind:
        cells = [f"{counts[kind, event]:{len(event)}}" for event in _EVENTS_OF_A_KIND]
        lines.append("  ".join([f"{kind:8}", *cells]))
    return lines


def as_json(usage: Usage, shared: SharedSettings | None, counts: Counts) -> Json:
    """Return the same facts as JSON, with the sum of each count over all kinds."""
    totals = {
        event.value: sum(counts[kind, event] for kind in (*Kind, ANY_KIND)) for event in Event
    }
    return {
        **vars(usage),
        "shared": shared and {"location": shared.location, "writable": shared.is_writable},
        "hits": totals[Event.LOCAL_HIT] + totals[Event.SHARED_HIT],
        "misses": totals[Event.LOCAL_MISS] - totals[Event.SHARED_HIT],
        **totals,
        "kinds": {
            kind: {event: counts[kind, event] for event in _EVENTS_OF_A_KIND} for kind in Kind
        },
    }
