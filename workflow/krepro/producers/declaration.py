"""The classes and shared schemas with which a producer is declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from krepro.common import Json

EXTERNAL_FOLDER = "external"  # the folder in a shard for all producers that have none of their own


@dataclass(frozen=True, kw_only=True)
class Library:
    """A file or folder that a producer needs, and that does not come from a wheel.

    The setting `toolchain.<key>` gives its path and its digest.
    """

    key: str
    description: str  # for the JSON Schema
    # An option and a value. If they are given, the library is used only when the option has that value.
    chosen_by: tuple[str, str] | None = None
    holds_sources: bool = False  # whether an op's `source` may be a file in the library
    has_packages: bool = False  # whether krepro can install the library from a list of packages


@dataclass(frozen=True, kw_only=True)
class Option:
    """A producer's setting `toolchain.<key>` that is not a library. Its value is a string."""

    key: str
    schema: Json
    is_recorded: bool = True  # whether the lock records it; the adapter sees only such options
    only_with: str | None = None  # the key of a library without which the option has no effect


@dataclass(frozen=True, kw_only=True)
class ShippedObject:
    """The facts about an object from which its descriptor's source is built."""

    file: str  # relative to the target's folder
    path: str  # relative to the descriptor root
    target: str
    symbol: str
    spec: Json
    settings: Json  # the producer's own keys of op.yaml


@dataclass(frozen=True)
class DescriptorSource:
    """The origin of an object, as its authored descriptor and the sidecar file state it."""

    kernel_source: Json
    provenance: Json


def object_as_source(shipped: ShippedObject) -> DescriptorSource:
    """Return a descriptor source that names the code object itself, which suits any producer."""
    return DescriptorSource(
        kernel_source={"kind": "hsaco", "file": shipped.file, "symbol": shipped.symbol},
        provenance={"origin_kind": "hsaco", "file": shipped.path},
    )


@dataclass(frozen=True, kw_only=True)
class Producer:
    """The declaration of one way of making objects.

    The schemas, the checks and CMake's switches are all derived from these declarations.
    """

    name: str  # the value of `producer` in op.yaml
    title: str  # the name in messages and reports
    adapter: str | None  # as `module:Class`; None if the objects are imported
    # Increase this with any change to the adapter that changes an object's bytes. Add the new version
    # to the adapter's `recipe_versions`, and keep the older versions there, because rebuilds use them.
    recipe_version: int = 1

    # The JSON Schema of each of the producer's own keys of op.yaml. The lock records the values of
    # these keys as `settings`.
    keys: Mapping[str, Json] = field(default_factory=dict)
    required_keys: tuple[str, ...] = ()  # the keys that op.yaml must have
    # The environment variables that the adapter sets or ignores, so that setting them in op.yaml has
    # no effect. A `*` matches any text.
    fixed_variables: tuple[str, ...] = ()

    packages: tuple[str, ...] = ("flydsl", "ziglang")  # the lock records these packages' versions
    # The toolchain's packages that compiles are not expected to read. They are not hashed in advance.
    unused_packages: tuple[str, ...] = ()
    # The versions of each package that the adapter has been tested with.
    tested_releases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The packages that no requirements file may list, with the reason as the end of a message.
    refused_packages: Mapping[str, str] = field(default_factory=dict)
    libraries: tuple[Library, ...] = ()
    options: tuple[Option, ...] = ()

    shard_folder: str = EXTERNAL_FOLDER  # the top folder of the producer's ops in a shard
    descriptor_source: Callable[[ShippedObject], DescriptorSource] = object_as_source
    binds_spec: bool = (
        False  # whether descriptors promise that their metadata is the builder's spec
    )
    # The fields that come first in a descriptor's metadata. The others keep the spec's order.
    leading_fields: tuple[str, ...] = ()

    @property
    def has_source(self) -> bool:
        """Whether the producer compiles its objects from a source."""
        return self.adapter is not None

    @property
    def cmake_switch(self) -> str:
        """The name of the CMake option that turns the producer's ops on or off."""
        return f"HIPKERNELPROVIDER_ENABLE_{self.name.upper()}"


def relative_path(description: str) -> Json:
    """Return the JSON Schema of a key that holds a relative path."""
    return {
        "description": f"{description} Write it as a relative path, with forward slashes.",
        "type": "string",
        "pattern": r"^[^/~\\:\u0000][^\\:\u0000]*$",
    }


def _folder_list(description: str) -> Json:
    """Return the JSON Schema of a key that holds a list of folders."""
    folder = relative_path("A folder, from the op's folder.")
    return {"description": description, "type": "array", "items": folder}


SOURCE = relative_path("The kernel source, from the op's folder.")

KERNEL: Json = {
    "description": (
        "For Triton and HIP: the kernel's name in the source, which may have a {slot} for a field. "
        "For HIP, it may have template arguments, and may be a list of several kernels."
    ),
    "type": ["string", "array"],
    "items": {"type": "string"},
    "minItems": 1,
}

# The keys of op.yaml that `BuilderAdapter` reads.
BUILDER_KEYS: Mapping[str, Json] = {
    "source": SOURCE,
    "builder": {
        "description": "The function in the source that takes (spec, arch).",
        "type": "string",
    },
    "import_path": _folder_list("More folders to import from, after the op's own."),
    "environment": {
        "description": "Variables that the compile sees. No other gets through.",
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean"]},
    },
}

# The keys of op.yaml that `ClangAdapter` reads.
CLANG_KEYS: Mapping[str, Json] = {
    "source": SOURCE,
    "include_path": _folder_list(
        "For HIP and assembly: the only folders searched for includes, after the source's own."
    ),
    "options": {
        "description": "For HIP and assembly: more options for clang.",
        "type": "array",
        "items": {"type": "string"},
    },
}
