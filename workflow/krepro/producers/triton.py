"""The Triton producer, which compiles a `@triton.jit` or Gluon kernel.

The kernel's types, constants and options come from the row.
"""

from krepro.producers.declaration import BUILDER_KEYS, KERNEL, Producer

PRODUCER = Producer(
    name="triton",
    title="Triton",
    adapter="krepro.worker.adapters.triton:TritonAdapter",
    keys={
        **{key: schema for key, schema in BUILDER_KEYS.items() if key != "builder"},
        "kernel": KERNEL,
        "signature": {
            "description": "For Triton: each run-time parameter's type, such as *{dtype}:16 or i32.",
            "type": "object",
            "additionalProperties": {"type": "string"},
        },
    },
    required_keys=("source", "kernel"),
    fixed_variables=("TRITON_CACHE_DIR", "TRITON_PLUGIN_PATHS", "TRITON_INTERPRET"),
    packages=("triton",),
    unused_packages=("flydsl", "ziglang"),
    tested_releases={"triton": ("3.9.0",)},
)
