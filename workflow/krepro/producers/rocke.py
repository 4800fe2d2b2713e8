"""The rocKE producer, which compiles LLVM IR.

A Python builder returns either the IR itself, or a kernel that rocKE lowers to IR.
"""

from krepro.producers.declaration import (
    BUILDER_KEYS,
    DescriptorSource,
    Library,
    Option,
    Producer,
    ShippedObject,
)

_NOT_AMDS_ROCKE = (
    "on a package index is not AMD's rocKE; remove it, and name a checkout under `toolchain.rocke`"
)


def _builder_as_source(shipped: ShippedObject) -> DescriptorSource:
    """Return a descriptor source that names the builder and its spec.

    Upstream lets a descriptor bind its spec only if it has this kind of source.
    """
    call = {
        "source": shipped.settings["source"],
        "builder": shipped.settings["builder"],
        "spec": shipped.spec,
    }
    return DescriptorSource(
        kernel_source={"kind": "rocke", **call},
        provenance={"origin_kind": "rocke", **call, "compile_target": shipped.target},
    )


PRODUCER = Producer(
    name="rocke",
    title="rocKE",
    adapter="krepro.worker.adapters.rocke:RockeAdapter",
    keys=BUILDER_KEYS,
    required_keys=("source", "builder", "name", "instances"),
    fixed_variables=(
        "ROCKE_BACKEND",
        "ROCKE_LLVM_FLAVOR",
        "ROCKE_COMGR_LIB",
        "ROCKE_DIRECT_*",
        "AMD_COMGR_CACHE",
    ),
    unused_packages=("flydsl",),
    refused_packages={"rocke": _NOT_AMDS_ROCKE, "rocke-library": _NOT_AMDS_ROCKE},
    libraries=(
        Library(
            key="rocke",
            description=(
                "A rocKE checkout (the folder with platform/ and library/), "
                "or the folder that it is installed in."
            ),
            holds_sources=True,
        ),
        Library(
            key="comgr",
            description="The comgr library, for rocke_backend: comgr.",
            chosen_by=("rocke_backend", "comgr"),
        ),
    ),
    options=(
        Option(
            key="rocke_backend",
            schema={
                "description": "What compiles rocKE's LLVM IR. Default clang.",
                "enum": ["clang", "comgr"],
            },
            is_recorded=False,  # The lock shows the choice by recording comgr's digest.
        ),
        Option(
            key="llvm_flavor",
            schema={
                "description": (
                    "The IR flavor that rocKE emits, such as llvm23. "
                    "Default: llvm22 for clang, and for comgr the one that suits its LLVM."
                ),
                "type": "string",
                "pattern": r"^llvm\d+$",
            },
            only_with="rocke",
        ),
    ),
    shard_folder="rocKE",
    descriptor_source=_builder_as_source,
    binds_spec=True,
)
