"""The FlyDSL producer, which compiles the kernels of the `@flyc.jit` launcher that a builder calls."""

from krepro.producers.declaration import BUILDER_KEYS, Library, Option, Producer

PRODUCER = Producer(
    name="flydsl",
    title="FlyDSL",
    adapter="krepro.worker.adapters.flydsl.adapter:FlydslAdapter",
    keys=BUILDER_KEYS,
    required_keys=("source", "builder", "name", "instances"),
    fixed_variables=("FLYDSL_DUMP_*", "FLYDSL_DEBUG_DUMP_*", "FLYDSL_DEBUG_PRINT_AFTER_ALL"),
    # `worker/adapters/flydsl/releases.py` handles the differences between these releases.
    tested_releases={"flydsl": ("0.3.1", "0.3.4", "0.4.2", "0.5.0")},
    options=(
        Option(
            key="linker_comment",
            schema={
                "description": "For FlyDSL: one line of text for each object's .comment section.",
                "type": "string",
                "pattern": r"^[^\u0000-\u001f]{0,1000}$",
            },
        ),
    ),
    libraries=(
        Library(
            key="device_libs",
            description="For FlyDSL: the folder that holds ocml.bc and ROCm's other device libraries.",
        ),
    ),
    shard_folder="FlyDSL",
    leading_fields=("dtype",),  # Upstream lists this field first.
)
