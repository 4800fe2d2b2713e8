"""Where hipDNN and upstream's scripts expect things."""

from dataclasses import dataclass
from pathlib import Path

from krepro.producers import recorded_producer

DESCRIPTORS = "build/descriptors"
INSTALL = "build/install"
CONTENT = "arch_content"  # in the folder of the provider's plugin
PROVIDER = "hip-kernel-provider"
LOADER_ROOT = f"lib/hipdnn_plugins/engines/{CONTENT}/{PROVIDER}"
STAMP = ".hkp-packed.stamp"
MARKER = "hkp-packed.marker"
SIDECAR_SUFFIX = ".provenance.json.gz"


@dataclass(frozen=True, slots=True)
class ArchiveName:
    """One archive of a shard."""

    name: str
    group: str
    arch: str  # the shard's, or a generic target that serves it
    has_descriptors: bool = True

    @property
    def path(self) -> str:
        return f"kpack/{self.name}_{self.arch}.kpack"


def loader_root(prefix: Path) -> Path:
    """The plugin's folder is under `lib`, `bin` or the like, or is `prefix` itself."""
    usual = prefix / LOADER_ROOT
    if usual.exists():
        return usual
    for start in ("", "*/hipdnn_plugins/engines/", "*/*/hipdnn_plugins/engines/"):
        if found := sorted(prefix.glob(f"{start}{CONTENT}/{PROVIDER}")):
            return found[0]
    return usual


def op_folder(producer: str, op_name: str) -> str:
    """Where an op's descriptors lie unless it says otherwise."""
    return f"{recorded_producer(producer).shard_folder}/{op_name}"


def sidecar_path(descriptor_path: str) -> str:
    return descriptor_path.removesuffix(".json") + SIDECAR_SUFFIX
