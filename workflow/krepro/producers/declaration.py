"""What a producer has to say about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from krepro.common import Json

OTHERS = "external"  # the folder in a shard of all producers that have none of their own


@dataclass(frozen=True, kw_only=True)
class Library:
    """A file or folder that no wheel holds. `toolchain.<key>` gives its path and its digest."""

    key: str
    description: str
    chosen_by: tuple[str, str] | None = None  # an option, and the one value at which it is used
    holds_sources: bool = False  # an op's `source` may lie in it


@dataclass(frozen=True, kw_only=True)
class Option:
    """Any other key of `toolchain`. Its value is text."""

    key: str
    schema: Json
    is_recorded: bool = True  # in the lock; only then does the adapter see it
    only_with: str | None = None  # a library without which it has no effect


@dataclass(frozen=True, kw_only=True)
class Shipped:
    """An object, as far as its descriptor needs to know it."""

    file: str  # in its target's folder
    path: str  # in the descriptors' root
    target: str
    symbol: str
    spec: Json
    settings: Json


@dataclass(frozen=True)
class DescriptorSource:
    """What an object's authored descriptor and its sidecar say that it was made from."""

    kernel_source: Json
    provenance: Json


def from_the_object(shipped: Shipped) -> DescriptorSource:
    """The descriptor source that fits any producer: the code object itself."""
    return DescriptorSource(
        kernel_source={"kind": "hsaco", "file": shipped.file, "symbol": shipped.symbol},
        provenance={"origin_kind": "hsaco", "file": shipped.path},
    )


@dataclass(frozen=True, kw_only=True)
class Producer:
    """One way of making objects. The schemas, the checks and CMake's switches follow from it."""

    name: str  # the value of `producer` in op.yaml
    title: str  # in text for people
    adapter: str | None  # as `module:Class`; None if the objects are imported
    # Raise it with any change to the adapter that changes an object's bytes. Add it to the
    # adapter's `recipe_versions`, and keep the older ones there: rebuilds ask for them.
    recipe_version: int = 1

    # Its own keys of op.yaml, each with its JSON Schema. The lock records them as `settings`.
    keys: Mapping[str, Json] = field(default_factory=dict)
    required_keys: tuple[str, ...] = ()
    fixed_variables: tuple[str, ...] = ()  # that its adapter sets or ignores; `*` is any text

    packages: tuple[str, ...] = ("flydsl", "ziglang")  # whose versions the lock records
    unused_packages: tuple[str, ...] = ()  # never read by its compiles, and so not hashed first
    tested_releases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by package
    refused_packages: Mapping[str, str] = field(default_factory=dict)  # each with the reason
    libraries: tuple[Library, ...] = ()
    options: tuple[Option, ...] = ()

    shard_folder: str = OTHERS
    descriptor_source: Callable[[Shipped], DescriptorSource] = from_the_object
    binds_spec: bool = False  # its descriptors promise that their metadata is the builder's spec
    leading_fields: tuple[str, ...] = ()  # in the metadata; the rest keep the spec's order

    @property
    def has_source(self) -> bool:
        return self.adapter is not None

    @property
    def cmake_switch(self) -> str:
        return f"HIPKERNELPROVIDER_ENABLE_{self.name.upper()}"


def relative_path(description: str) -> Json:
    """The schema of a key that holds a path."""
    return {
        "description": f"{description} Write it as a relative path, with forward slashes.",
        "type": "string",
        "pattern": r"^[^/~\\:\u0000][^\\:\u0000]*$",
    }


def _folders(description: str) -> Json:
    folder = relative_path("A folder, from the op's folder.")
    return {"description": description, "type": "array", "items": folder}


SOURCE = relative_path("The kernel source, from the op's folder.")

# The keys that `BuilderAdapter` reads, and those that `ClangAdapter` does.
BUILDER_KEYS: Mapping[str, Json] = {
    "source": SOURCE,
    "builder": {
        "description": "The function in the source that takes (spec, arch).",
        "type": "string",
    },
    "import_path": _folders("More folders to import from, after the op's own."),
    "environment": {
        "description": "Variables that the compile sees. No other gets through.",
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean"]},
    },
}
CLANG_KEYS: Mapping[str, Json] = {
    "source": SOURCE,
    "include_path": _folders(
        "For HIP and assembly: the only folders searched for includes, after the source's own."
    ),
    "options": {
        "description": "For HIP and assembly: more options for clang.",
        "type": "array",
        "items": {"type": "string"},
    },
}
