"""The assembly producer, which assembles a `.s` or `.S` file."""

from krepro.producers.declaration import CLANG_KEYS, Producer

PRODUCER = Producer(
    name="assembly",
    title="assembly",
    adapter="krepro.worker.adapters.assembly:AssemblyAdapter",
    keys=CLANG_KEYS,
    required_keys=("source",),
    unused_packages=("flydsl",),
)
