"""Defines the paths at which hipDNN and upstream's scripts expect shards and their files."""

from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.producers import recorded_producer

DESCRIPTORS = "build/descriptors"
ATTESTATIONS = "build/attestations"
STATEMENT_SUFFIX = ".intoto.json"
INSTALL = "build/install"
CONTENT = "arch_content"  # a subfolder of the folder that holds the provider's plugin
PROVIDER = "hip-kernel-provider"
LOADER_ROOT = f"lib/hipdnn_plugins/engines/{CONTENT}/{PROVIDER}"
STAMP = ".hkp-packed.stamp"
MARKER = "hkp-packed.marker"
SIDECAR_SUFFIX = ".provenance.json.gz"


@dataclass(frozen=True, slots=True)
class ArchiveName:
    """The name, group and architecture that identify one archive of a shard."""

    name: str
    group: str
    arch: str  # the shard's architecture, or a generic target that serves it
    has_descriptors: bool = True

    @property
    def path(self) -> str:
        """The archive's path in its shard."""
        return f"kpack/{self.name}_{self.arch}.kpack"


def loader_root(prefix: Path) -> Path:
    """Return the folder under `prefix` that holds the shards, or the default place if none exists.

    The plugin's folder may be `prefix` itself, or lie under a folder such as `lib` or `bin`. Raise
    KreproError if there are several.
    """
    roots = []
    for plugin_folder in ("", "*/hipdnn_plugins/engines/", "*/*/hipdnn_plugins/engines/"):
        roots += sorted(prefix.glob(f"{plugin_folder}{CONTENT}/{PROVIDER}"))
    if len({root.resolve() for root in roots}) > 1:
        plugins = " and ".join(str(root.parents[1]) for root in roots)
        raise KreproError(f"{prefix}: has shards in {plugins}; name one of those folders")
    return roots[0] if roots else prefix / LOADER_ROOT


def op_folder(producer: str, op_name: str) -> str:
    """Return the default folder of an op's descriptors in a shard."""
    return f"{recorded_producer(producer).shard_folder}/{op_name}"


def sidecar_path(descriptor_path: str) -> str:
    """Return the path of the provenance file that goes with a descriptor."""
    return descriptor_path.removesuffix(".json") + SIDECAR_SUFFIX
