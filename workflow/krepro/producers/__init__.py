"""The ways in which objects are made. Each module beside `declaration.py` declares one.

A new producer is such a module, and an adapter in `worker/adapters/`. Nothing else lists them.
"""

import importlib
import os

from krepro.errors import KreproError
from krepro.producers.declaration import OTHERS, Producer


def _declared() -> dict[str, Producer]:
    producers = {}
    for file in sorted(os.listdir(os.path.dirname(__file__))):
        name, suffix = os.path.splitext(file)
        if suffix == ".py" and name.isidentifier() and name not in ("__init__", "declaration"):
            producer = importlib.import_module(f"{__name__}.{name}").PRODUCER
            producers[producer.name] = producer
    return producers


PRODUCERS = _declared()
# The producers that have a top folder of their own in upstream's descriptor root, by that folder.
FAMILIES = {each.shard_folder: each for each in PRODUCERS.values() if each.shard_folder != OTHERS}


def recorded_producer(name: str) -> Producer:
    """The producer that a lock names, which may be a later release's."""
    if name not in PRODUCERS:
        raise KreproError(
            f"a lock names the producer {name!r}, which this krepro lacks; upgrade krepro"
        )
    return PRODUCERS[name]


def is_imported(name: str) -> bool:
    """Whether that producer's objects come as bytes, with no source."""
    return name in PRODUCERS and not PRODUCERS[name].has_source
