"""The producer of prebuilt objects, which `krepro import` stores without compiling anything."""

from krepro.producers.declaration import Producer

PRODUCER = Producer(
    name="prebuilt",
    title="prebuilt",
    adapter=None,
    required_keys=("origin", "license"),
)
