"""Where hipDNN and upstream's scripts expect things."""

from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.producers import recorded_producer

DESCRIPTORS = "build/descriptors"
ATTESTATIONS = "build/attestations"
STATEMENT_SUFFIX = ".intoto.json"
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
    starts = ("", "*/hipdnn_plugins/engines/", "*/*/hipdnn_plugins/engines/")
    found = [
        root for start in starts for root in sorted(prefix.glob(f"{start}{CONTENT}/{PROVIDER}"))
    ]
    if len({root.resolve() for root in found}) > 1:
        plugins = " and ".join(str(root.parents[1]) for root in found)
        raise KreproError(f"{prefix}: has shards in {plugins}; name one of those folders")
    return found[0] if found else prefix / LOADER_ROOT


def op_folder(producer: str, op_name: str) -> str:
    """Where an op's descriptors lie unless it says otherwise."""
    return f"{recorded_producer(producer).shard_folder}/{op_name}"


def sidecar_path(descriptor_path: str) -> str:
    return descriptor_path.removesuffix(".json") + SIDECAR_SUFFIX
