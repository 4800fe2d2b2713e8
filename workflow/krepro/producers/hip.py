"""The HIP producer, which compiles only the device code of a source file with clang."""

from krepro.producers.declaration import CLANG_KEYS, Library, Producer

PRODUCER = Producer(
    name="hip",
    title="HIP",
    adapter="krepro.worker.adapters.hip:HipAdapter",
    keys=CLANG_KEYS,
    required_keys=("source",),
    unused_packages=("flydsl",),
    libraries=(
        Library(
            key="hip_headers",
            description="For HIP: a folder of headers, such as ROCm's include folder.",
        ),
    ),
)
