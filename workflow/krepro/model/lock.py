"""Defines the lock, which records what went into a folder's objects and what came out.

Locks are kept in git, so git alone can tell what is stale, where an object came from and how it
changed. `lock_file` reads and writes them.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from krepro.common import Json
from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import Gap, Inputs
from krepro.common.kernel import Kernel
from krepro.common.launch import Launch, Parameter
from krepro.common.quirks import NO_QUIRKS, Quirks
from krepro.common.responses import Definitions
from krepro.formats import urls
from krepro.formats.pointer import Contents
from krepro.model.folder import MANIFEST
from krepro.model.toolchain import ToolchainIdentity, identity_as_json
from krepro.producers import is_imported

VERSION = 3


@dataclass(frozen=True)
class Recipe:
    """A record of all that decides an object's bytes, apart from its row, its target and its inputs."""

    producer: str
    version: int
    toolchain: ToolchainIdentity | None  # None for imported objects
    settings: Json  # as `recorded_settings` returns them

    @property
    def has_source(self) -> bool:
        """Whether the objects are compiled, and not imported."""
        return not is_imported(self.producer)

    @property
    def compiler_identity(self) -> str:
        """A digest that is the same for every op that is compiled with the same tools."""
        toolchain = identity_as_json(self.toolchain)
        toolchain.pop("lock", None)  # The path of the requirements file does not affect an object.
        return digest_of([self.producer, self.version, toolchain])


@dataclass(frozen=True, slots=True)
class BuiltObject:
    """A lock's entry for one code object: what it was made from, and what is in it."""

    name: str
    file: str
    sha256: str
    size: int
    priority: int
    row: Json  # the fields as they were written; stored as `spec`
    spec: Json  # the row as the builder saw it, with the defaults; stored as `knobs`
    ir_sha256: str | None  # the digest of the input to code generation
    inputs: Inputs
    kernels: tuple[Kernel, ...]  # descriptors name the first
    gap: Gap | None = None
    features: tuple[str, ...] = ()  # the xnack and sramecc settings that each variant needs
    definitions: Definitions | None = None  # for a producer whose descriptors bind the spec
    launches: tuple[Launch, ...] = ()  # in launch order; empty if nothing is known about them
    is_kept: bool = False  # whether it stays as it was adopted, although its op has a source
    quirks: Quirks = NO_QUIRKS  # the faults of the earlier release that compiled it

    @property
    def is_in_doubt(self) -> bool:
        """Whether a cold build might give other bytes although no recorded input has changed."""
        return bool(self.gap or self.quirks)

    def launches_of(self, kernel: Kernel) -> list[Launch]:
        """Return the recorded launches of one of the object's kernels."""
        return [launch for launch in self.launches if launch.symbol == kernel.symbol]

    def parameters_of(self, kernel: Kernel) -> tuple[Parameter, ...] | None:
        """Return a kernel's parameters according to its first launch, or None if they are unknown."""
        launches = self.launches_of(kernel)
        return launches[0].parameters if launches else None


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """A row that has no object, because the op's predicate refused it."""

    name: str
    row: Json  # with each table cell as its original text
    reason: str
    inputs: Inputs
    gap: Gap | None = None


@dataclass(frozen=True)
class Lock:
    """The record that git keeps of one folder's objects."""

    op: str
    op_path: str | None  # None for a version 1 lock, which has only the op's name
    target: str
    recipe: Recipe
    contract_sha256: str  # stored as `declarations_sha256`
    objects: dict[str, BuiltObject]
    manifest_sha256: str
    contents: Contents  # what the pointer must say
    skipped: dict[str, SkippedRow] = field(default_factory=dict)
    toolchain_keys: tuple[str, ...] = ()  # the keys of `toolchain` that op.yaml sets itself
    version: int = VERSION  # the format of the stored file, which only `old_formats` looks at
    # These say whether a merge or an edit has changed the file since krepro wrote it, and where.
    is_altered: bool = False
    altered_objects: frozenset[str] = frozenset()

    @property
    def trusted(self) -> dict[str, BuiltObject]:
        """The objects whose entries are as krepro wrote them, in a new dictionary."""
        return {
            name: built for name, built in self.objects.items() if name not in self.altered_objects
        }

    def trusted_object(self, name: str) -> BuiltObject | None:
        """Return the object of this name, or None if there is none or its entry was altered."""
        return None if name in self.altered_objects else self.objects.get(name)

    @functools.cached_property
    def trusted_by_file(self) -> Mapping[str, BuiltObject]:
        """The objects of `trusted`, by the names of their files."""
        return {built.file: built for built in self.trusted.values()}

    @property
    def inputs(self) -> Inputs:
        """The inputs of all objects and skipped rows together."""
        return inputs_of([*self.objects.values(), *self.skipped.values()])

    def has_source_of(self, built: BuiltObject) -> bool:
        """Return whether an object was compiled from the op's source, and not imported or kept."""
        return self.recipe.has_source and not built.is_kept

    def digests(self) -> dict[str, str]:
        """Return the SHA-256 of every file in the folder, by the file's name."""
        files = {built.file: built.sha256 for built in self.objects.values()}
        return files | {MANIFEST: self.manifest_sha256}


def inputs_of(objects: Iterable[BuiltObject | SkippedRow]) -> Inputs:
    """Return the union of the inputs of these objects."""
    distinct = {built.inputs for built in objects}
    return frozenset().union(*distinct)


def recorded_settings(settings: Json) -> Json:
    """Return an op's settings as a lock holds them, with nothing in them that could be a secret."""
    recorded = dict(settings)
    if isinstance(settings.get("environment"), dict):
        recorded["environment"] = {
            name: f"sha256:{sha256(str(value).encode())}"
            for name, value in settings["environment"].items()
        }
    if isinstance(settings.get("origin"), str):
        recorded["origin"] = urls.without_credentials(settings["origin"])
    return recorded
