"""The HIP producer, which compiles only the device code of a source file with clang."""

from krepro.producers.declaration import CLANG_KEYS, KERNEL, Library, Producer

PRODUCER = Producer(
    name="hip",
    title="HIP",
    adapter="krepro.worker.adapters.hip:HipAdapter",
    keys={**CLANG_KEYS, "kernel": KERNEL},
    required_keys=("source",),
    unused_packages=("flydsl",),
    libraries=(
        Library(
            key="hip_sdk",
            description=(
                "For HIP: the headers of HIP, C and C++, and ROCm's device libraries. "
                "`krepro toolchain lock --hip` sets it."
            ),
            has_packages=True,
        ),
        Library(
            key="hip_headers",
            description="For HIP: a folder of more headers, which is searched before `hip_sdk`.",
        ),
    ),
)
