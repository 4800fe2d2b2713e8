"""Prebuilt objects, which `krepro import` takes as they are."""

from krepro.producers.declaration import Producer

PRODUCER = Producer(
    name="prebuilt",
    title="prebuilt",
    adapter=None,
    required_keys=("origin", "license"),
)
