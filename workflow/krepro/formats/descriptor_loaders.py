"""The generations of hipDNN's loader, and the features of descriptors that only some of them read.

`descriptor_rules.py` reads what any loader reads. A loader rejects a file that uses a feature
which it lacks. The source is `plugin_sdk/ingestor/DescriptorLoader.hpp` of hipDNN, in
https://github.com/ROCm/rocm-libraries and its forks, at the commits that `LOADERS` names.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from krepro.common import Json
from krepro.formats.descriptor_rules import HEURISTIC_ROLES


class Feature(Enum):
    """Something in a descriptor that not every loader reads. The value names it in messages."""

    HEURISTIC_SCORER = "a scorer in dialect `a`"
    ADAPTER_SCORER = "a scorer in dialect `b`"
    FREE_NUMERICAL_NOTE = "a numerical note that is not one of cuDNN's ten"
    REVISION = "the key `revision`"
    GENERIC_ARCH = "a generic target in `arch`"
    VERSION_1_1 = "version 1.1"
    SLOTS = "slots"
    SOURCES = "the key `sources`"
    BUILTIN_ENGINE = "the key `builtin_engine`"
    GRAPH_CAPTURE = "the note `supports_graph_capture`"
    LINEAR_OR_MLP_MODEL = "the adapter `linear_data` or `mlp_data`"
    GENERATOR_LIST = "a list under `predict_applicable_kernels`"
    # No generation has the features below. They exist on other branches of the provider.
    VERSION_1_2 = "version 1.2"
    CODEGEN_REVISION = "the key `codegen_revision`"
    GRAPH_NODES = "the key `graph_match.nodes`"
    IDENTITY = "the key `identity`"
    OTHER_GENERIC_ARCH = "a generic target other than gfx11-generic and gfx12-generic in `arch`"


@dataclass(frozen=True, kw_only=True)
class Loader:
    """A generation of hipDNN's loader, named after the key of descriptors that marks it."""

    name: str
    commits: tuple[str, ...]  # the generation has the features that all these commits share
    dialect: str  # the value of `descriptors.heuristics` that the loader reads
    features: frozenset[Feature]
    # Whether two copies of a descriptor cancel each other if only their extension keys differ.
    compares_extensions: bool = False


_WITH_ADAPTERS = frozenset({Feature.ADAPTER_SCORER, Feature.REVISION, Feature.GENERIC_ARCH})
LOADERS = (  # from the oldest to the newest
    Loader(
        name="heuristic",
        commits=("6f6e51ea", "ee20ee55"),
        dialect="a",
        features=frozenset({Feature.HEURISTIC_SCORER, Feature.FREE_NUMERICAL_NOTE}),
        compares_extensions=True,
    ),
    Loader(
        name="adapter",
        commits=("6b41cdca", "9a63e8fc", "8e177fe6", "6859fd38"),
        dialect="b",
        features=_WITH_ADAPTERS,
    ),
    Loader(
        name="slots",
        commits=("6859fd38",),
        dialect="b",
        features=_WITH_ADAPTERS
        | {
            Feature.VERSION_1_1,
            Feature.SLOTS,
            Feature.SOURCES,
            Feature.BUILTIN_ENGINE,
            Feature.GRAPH_CAPTURE,
            Feature.LINEAR_OR_MLP_MODEL,
            Feature.GENERATOR_LIST,
        },
    ),
)


@dataclass(frozen=True)
class Provider:
    """A value of the setting `provider`, with the loaders that must all read the shards."""

    name: str
    loaders: tuple[Loader, ...]

    @property
    def dialect(self) -> str:
        """The value of `descriptors.heuristics` that `auto` stands for."""
        return self.loaders[0].dialect if len(self.loaders) == 1 else "portable"

    @property
    def compares_extensions(self) -> bool:
        """Whether any of the loaders compares the extension keys of two copies of a descriptor."""
        return any(loader.compares_extensions for loader in self.loaders)


PORTABLE = Provider("portable", LOADERS)
CUSTOM = Provider("custom", ())  # only the rules that all loaders share
PROVIDERS = {
    provider.name: provider
    for provider in (PORTABLE, *(Provider(loader.name, (loader,)) for loader in LOADERS), CUSTOM)
}

_LISTED_GENERICS = ("gfx11-generic", "gfx12-generic")
_NUMERICAL_NOTES = frozenset(
    {
        "tensor_core",
        "down_convert_inputs",
        "reduced_precision_reduction",
        "fft",
        "nondeterministic",
        "winograd",
        "winograd_tile_4x4",
        "winograd_tile_6x6",
        "winograd_tile_13x13",
        "strict_nan_prop",
    }
)
_FEATURE_OF_KEY = {
    "heuristic": Feature.HEURISTIC_SCORER,
    "payload": Feature.HEURISTIC_SCORER,
    "adapter": Feature.ADAPTER_SCORER,
    **dict.fromkeys(HEURISTIC_ROLES, Feature.ADAPTER_SCORER),
    "revision": Feature.REVISION,
    "slot": Feature.SLOTS,
    "slots": Feature.SLOTS,
    "sources": Feature.SOURCES,
    "builtin_engine": Feature.BUILTIN_ENGINE,
    "linear_data": Feature.LINEAR_OR_MLP_MODEL,
    "mlp_data": Feature.LINEAR_OR_MLP_MODEL,
    "codegen_revision": Feature.CODEGEN_REVISION,
}
_FEATURE_OF_MINOR_VERSION = {1: Feature.VERSION_1_1, 2: Feature.VERSION_1_2}


def features_of(body: Json) -> set[Feature]:
    """Return the features that a valid descriptor uses, with those of the kernels inside it."""
    features = set(_own_features(body))
    for kernel in body.get("kernelDescriptors", ()):
        if isinstance(kernel, dict):
            features.update(_own_features(kernel))
    return features


def minor_version(body: Json) -> int:
    """Return the minor version of a valid descriptor."""
    return int(body["version"].partition(".")[2])


def _own_features(body: Json) -> Iterator[Feature]:
    for key in body.keys() & _FEATURE_OF_KEY.keys():
        yield _FEATURE_OF_KEY[key]
    if minor := minor_version(body):
        yield _FEATURE_OF_MINOR_VERSION[minor]
    for arch in body.get("arch", ()):
        if arch.endswith("-generic"):
            yield Feature.GENERIC_ARCH if arch in _LISTED_GENERICS else Feature.OTHER_GENERIC_ARCH
    for source in (body.get("kernel_source", ()), *body.get("sources", {}).values()):
        if "identity" in source:
            yield Feature.IDENTITY
    if "nodes" in body.get("graph_match", ()):
        yield Feature.GRAPH_NODES
    if "codegen_revision" in body.get("trained_against", ()):
        yield Feature.CODEGEN_REVISION
    if "supports_graph_capture" in body.get("behavior_notes", ()):
        yield Feature.GRAPH_CAPTURE
    if not _NUMERICAL_NOTES.issuperset(body.get("numerical_notes", ())):
        yield Feature.FREE_NUMERICAL_NOTE
    if any(isinstance(ids, list) for ids in body.get("predict_applicable_kernels", {}).values()):
        yield Feature.GENERATOR_LIST
