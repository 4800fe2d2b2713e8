"""The producers, which are the ways of making objects.

Every module here except `declaration.py` declares one producer. To add a producer, add such a module
and an adapter in `worker/adapters/`. There is no other list of producers to update.
"""

import importlib
import os

from krepro.errors import KreproError
from krepro.producers.declaration import EXTERNAL_FOLDER, Producer


def _discover_producers() -> dict[str, Producer]:
    """Import the modules of this package, and return their producers by name."""
    producers = {}
    for file in sorted(os.listdir(os.path.dirname(__file__))):
        name, suffix = os.path.splitext(file)
        if suffix == ".py" and name.isidentifier() and name not in ("__init__", "declaration"):
            producer = importlib.import_module(f"{__name__}.{name}").PRODUCER
            producers[producer.name] = producer
    return producers


PRODUCERS = _discover_producers()
# The producers that have their own top folder in upstream's descriptor root, by that folder's name.
PRODUCERS_BY_FOLDER = {
    producer.shard_folder: producer
    for producer in PRODUCERS.values()
    if producer.shard_folder != EXTERNAL_FOLDER
}


def recorded_producer(name: str) -> Producer:
    """Return the producer that a lock names, or raise KreproError if only a later krepro has it."""
    if name not in PRODUCERS:
        raise KreproError(
            f"a lock names the producer {name!r}, which this krepro lacks; upgrade krepro"
        )
    return PRODUCERS[name]


def is_imported(name: str) -> bool:
    """Return whether the named producer's objects are imported as bytes, without a source."""
    return name in PRODUCERS and not PRODUCERS[name].has_source
