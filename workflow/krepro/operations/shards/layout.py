"""Where hipDNN and upstream's scripts expect things."""

from krepro.producers import recorded_producer

DESCRIPTORS = "build/descriptors"
INSTALL = "build/install"
LOADER_ROOT = "lib/hipdnn_plugins/engines/arch_content/hip-kernel-provider"
GROUP = "hip_kernel_provider"
STAMP = ".hkp-packed.stamp"
MARKER = "hkp-packed.marker"
SIDECAR_SUFFIX = ".provenance.json.gz"


def archive_path(arch: str) -> str:
    return f"kpack/{GROUP}_{arch}.kpack"


def op_folder(producer: str, op_name: str) -> str:
    return f"{recorded_producer(producer).shard_folder}/{op_name}"


def sidecar_path(descriptor_path: str) -> str:
    return descriptor_path.removesuffix(".json") + SIDECAR_SUFFIX
