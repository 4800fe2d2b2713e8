"""FlyDSL: a Python builder that calls a `@flyc.jit` launcher."""

from krepro.producers.declaration import BUILDER_KEYS, Library, Producer

PRODUCER = Producer(
    name="flydsl",
    title="FlyDSL",
    adapter="krepro.worker.adapters.flydsl:FlydslAdapter",
    keys=BUILDER_KEYS,
    required_keys=("source", "builder", "name", "instances"),
    libraries=(
        Library(
            key="device_libs",
            description="For FlyDSL: the folder that holds ocml.bc and ROCm's other device libraries.",
        ),
    ),
    shard_folder="FlyDSL",
    leading_fields=("dtype",),  # as upstream orders them
)
