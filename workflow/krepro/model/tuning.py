"""An op's requests, and the winner of each. A request is the objects that differ only in their knobs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from krepro.common.digests import digest_of
from krepro.model import launch_json
from krepro.model.lock import BuiltObject, Lock
from krepro.model.tuning_file import Timing

Request = list[BuiltObject]  # its candidates


def requests_in(lock: Lock, knobs: Collection[str]) -> list[Request]:
    """Only those that have a choice."""
    objects = [built for _, built in sorted(lock.objects.items())]
    # What no row sets is the same for all, or else follows from the rest.
    fields = {name for built in objects for name in built.row} - {*knobs}
    if not lock.recipe.has_source:
        fields.discard("file")
    requests: dict[str, Request] = {}
    for built in objects if knobs else ():
        values = {name: built.spec.get(name, built.row.get(name)) for name in fields}
        requests.setdefault(digest_of(values), []).append(built)
    return [candidates for candidates in requests.values() if len(candidates) > 1]


def timing_of(built: BuiltObject, microseconds: float) -> Timing:
    return Timing(
        microseconds, built.sha256, digest_of([built.spec, *map(launch_json.write, built.launches)])
    )


def current(timings: Mapping[str, Timing], requests: Iterable[Request]) -> dict[str, Timing]:
    """Those that are of the candidates as they are now."""
    return {
        built.name: timing
        for candidates in requests
        for built in candidates
        if (timing := timings.get(built.name)) and timing == timing_of(built, timing.microseconds)
    }


def winners(timings: Mapping[str, Timing], requests: Collection[Request]) -> dict[str, Request]:
    """Each one's request, by its name. A request has none until all its candidates are timed."""
    known = current(timings, requests)
    return {
        min(
            candidates, key=lambda built: (known[built.name].microseconds, -built.priority)
        ).name: candidates
        for candidates in requests
        if all(built.name in known for built in candidates)
    }


def as_tuned(
    lock: Lock, won: Mapping[str, Request], *, keeps_losers: bool
) -> dict[str, BuiltObject]:
    """A winner takes the highest priority of its request, and so outranks no other request's objects."""
    objects = dict(lock.objects)
    for winner, candidates in won.items():
        highest = max(built.priority for built in candidates)
        for built in candidates:
            priority = highest if built.name == winner else min(built.priority, highest - 1)
            objects[built.name] = replace(built, priority=priority)
            if built.name != winner and not keeps_losers:
                del objects[built.name]
    return objects
