"""Reads `params.yaml`, which holds the settings of a whole workspace."""

from dataclasses import dataclass

from krepro.common.requests import Limits
from krepro.errors import NewerFormatError
from krepro.formats import yaml_text
from krepro.formats.amdgpu import TARGETS, processor_of
from krepro.formats.descriptor_loaders import PORTABLE, PROVIDERS, Provider
from krepro.formats.paths import stays_inside
from krepro.formats.yaml_text import Node
from krepro.model import schema
from krepro.model.spelling import split_names, suggest
from krepro.model.toolchain import ToolchainSettings

FILE = "params.yaml"
VERSION = 1
DESCRIPTORS_VERSION = 3
DEFAULT_ARCHIVE = "hip_kernel_provider"
DEFAULT_ROOTS = ("flydsl", "rocke", "external")


@dataclass(frozen=True)
class Params:
    """A workspace's settings. An op may override `toolchain` and `limits`, key by key."""

    roots: tuple[str, ...]
    toolchain: ToolchainSettings
    limits: Limits
    provider: Provider
    heuristics: str
    architectures: tuple[str, ...]  # the architectures to pack; empty means all that ops serve
    zstd: str | None
    archive: str  # the name and the group of the archives
    descriptors_version: int
    remote: str | None  # the DVC remote that a new op's pointers name
    license: str | None  # of the workspace's own kernels


def read_versioned(content: bytes, file: str, schema_name: str, known: int) -> Node:
    """Parse a YAML file, and validate it against its schema.

    A version above `known` is refused first, so that its new keys are not reported as misspellings.
    """
    document = yaml_text.read(content, file)
    stated = document.value.get("version") if isinstance(document.value, dict) else None
    if stated is not None and type(stated.value) is int and stated.value > known:
        raise NewerFormatError(stated.place, stated.value, known)
    schema.validate(document, schema_name)
    return document


def target_names(node: Node) -> tuple[str, ...]:
    """Return the targets in a YAML list or string, in lower case. Raise FormatError for unknown ones."""
    items = node.value if isinstance(node.value, list) else [node]
    names = []
    for item in items:
        for name in split_names(item.value.lower()):
            if name not in TARGETS and processor_of(name) in TARGETS:
                raise item.error(
                    f"write {processor_of(name)} in place of {name!r}: a target is a processor, "
                    "and its object's own flags say which xnack or sramecc it needs"
                )
            if name not in TARGETS:
                raise item.error(f"unknown target {name!r}; {suggest(name, TARGETS)}")
            names.append(name)
    return tuple(names)


def read(content: bytes) -> Params:
    """Parse and validate the content of a params.yaml."""
    document = read_versioned(content, FILE, "params", VERSION)
    values = document.plain()
    roots = [root.strip().rstrip("/") for root in values.get("roots", DEFAULT_ROOTS)]
    for root in roots:
        if not stays_inside(root) or root.split("/")[0] == "build":
            raise document["roots"].error(
                f"roots: {root!r} must be inside the workspace, and not in build/"
            )
    descriptors = values.get("descriptors", {})
    if descriptors.get("version", 1) > DESCRIPTORS_VERSION:
        stated = document["descriptors"]["version"]
        raise NewerFormatError(stated.place, stated.value, DESCRIPTORS_VERSION)
    pack = values.get("pack", {})
    architectures: tuple[str, ...] = ()
    if pack.get("architectures"):
        architectures = target_names(document["pack"]["architectures"])
    return Params(
        roots=tuple(dict.fromkeys(roots)),
        toolchain=ToolchainSettings.read(values["toolchain"]),
        limits=Limits(**values.get("limits", {})),
        provider=PROVIDERS[values.get("provider", PORTABLE.name)],
        heuristics=descriptors.get("heuristics", "portable"),
        architectures=architectures,
        zstd=pack.get("zstd"),
        archive=pack.get("archive", DEFAULT_ARCHIVE),
        descriptors_version=descriptors.get("version", 1),
        remote=values.get("remote"),
        license=values.get("license"),
    )
