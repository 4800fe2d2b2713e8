"""Groups a folder's objects into tuning requests, and finds the winner of each request.

A request is a set of objects, its candidates, that differ only in the engine's knobs.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from krepro.common.digests import digest_of
from krepro.model import launch_json
from krepro.model.lock import BuiltObject, Lock
from krepro.model.tuning_file import Timing

Request = list[BuiltObject]  # the candidates


def find_requests(lock: Lock, knobs: Collection[str]) -> list[Request]:
    """Return a lock's requests that have more than one candidate."""
    if not knobs:
        return []
    objects = [built for _, built in sorted(lock.objects.items())]
    # A field that no row sets is either the same for all objects, or follows from the other fields.
    fields: set[str] = set()
    for built in objects:
        fields.update(built.row)
    fields -= set(knobs)
    if not lock.recipe.has_source:
        fields.discard("file")

    requests: dict[str, Request] = {}
    for built in objects:
        values = {name: built.spec.get(name, built.row.get(name)) for name in fields}
        requests.setdefault(digest_of(values), []).append(built)
    return [candidates for candidates in requests.values() if len(candidates) > 1]


def timing_of(built: BuiltObject, microseconds: float) -> Timing:
    """Return a timing that is tied to an object's present bytes, spec and launches."""
    entry_sha256 = digest_of([built.spec, *map(launch_json.write, built.launches)])
    return Timing(microseconds, built.sha256, entry_sha256)


def current_timings(
    timings: Mapping[str, Timing], requests: Iterable[Request]
) -> dict[str, Timing]:
    """Return the timings of the candidates that have not changed since they were timed."""
    valid = {}
    for candidates in requests:
        for built in candidates:
            timing = timings.get(built.name)
            if timing and timing == timing_of(built, timing.microseconds):
                valid[built.name] = timing
    return valid


def find_winners(
    timings: Mapping[str, Timing], requests: Collection[Request]
) -> dict[str, Request]:
    """Return each request whose candidates are all timed, by the name of its fastest candidate.

    Of two equally fast candidates, the one with the higher priority wins.
    """
    valid = current_timings(timings, requests)

    def rank(built: BuiltObject) -> tuple[float, int]:
        return valid[built.name].microseconds, -built.priority

    requests_by_winner = {}
    for candidates in requests:
        if all(built.name in valid for built in candidates):
            requests_by_winner[min(candidates, key=rank).name] = candidates
    return requests_by_winner


def apply_winners(
    lock: Lock, requests_by_winner: Mapping[str, Request], *, keeps_losers: bool
) -> dict[str, BuiltObject]:
    """Return a lock's objects, with each winner ranked above the other candidates of its request.

    A winner takes the highest priority that its request already has. It therefore outranks no
    object that the request did not outrank before.
    """
    objects = dict(lock.objects)
    for winner, candidates in requests_by_winner.items():
        highest = max(built.priority for built in candidates)
        for built in candidates:
            if built.name == winner:
                objects[built.name] = replace(built, priority=highest)
            elif keeps_losers:
                objects[built.name] = replace(built, priority=min(built.priority, highest - 1))
            else:
                del objects[built.name]
    return objects
