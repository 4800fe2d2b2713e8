"""What went into a folder's objects, and what came out. `lock_file` stores it.

It is in git, so git alone can tell what is stale, where an object came from and how it changed.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from krepro.common import Json
from krepro.common.answers import Definitions
from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import Gap, Inputs
from krepro.common.kernel import Kernel
from krepro.common.launch import Launch, Parameter
from krepro.common.quirks import NO_QUIRKS, Quirks
from krepro.formats import urls
from krepro.formats.pointer import Contents
from krepro.model.folder import MANIFEST
from krepro.model.toolchain import ToolchainIdentity, identity_as_json
from krepro.producers import is_imported

VERSION = 3


@dataclass(frozen=True)
class Recipe:
    """Everything but the row, the target and the inputs that decides an object's bytes."""

    producer: str
    version: int
    toolchain: ToolchainIdentity | None  # None for imported objects
    settings: Json  # as `recorded_settings` gives them

    @property
    def has_source(self) -> bool:
        return not is_imported(self.producer)

    @property
    def compiler_identity(self) -> str:
        """A digest that is the same for every op that is compiled with the same tools."""
        toolchain = identity_as_json(self.toolchain)
        toolchain.pop("lock", None)  # the file's name changes no byte
        return digest_of([self.producer, self.version, toolchain])


@dataclass(frozen=True, slots=True)
class BuiltObject:
    """One code object: what it was made from, and what is in it."""

    name: str
    file: str
    sha256: str
    size: int
    priority: int
    row: Json  # its fields as they were written; stored as `spec`
    spec: Json  # the row as the builder saw it, with the defaults; stored as `knobs`
    ir_sha256: str | None  # of what code generation was given
    inputs: Inputs
    kernels: tuple[Kernel, ...]  # the first is the one that descriptors name
    gap: Gap | None = None
    features: tuple[str, ...] = ()  # the xnack and sramecc settings that each variant needs
    definitions: Definitions | None = None  # for a producer whose descriptors bind the spec
    launches: tuple[Launch, ...] = ()  # in their order; none if nothing is known of them
    is_kept: bool = False  # it is as it was adopted, although its op now has a source
    quirks: Quirks = NO_QUIRKS  # of the earlier release that compiled it

    @property
    def is_in_doubt(self) -> bool:
        """Whether a cold build might give other bytes although no recorded input has changed."""
        return bool(self.gap or self.quirks)

    def launches_of(self, kernel: Kernel) -> list[Launch]:
        return [launch for launch in self.launches if launch.symbol == kernel.symbol]

    def parameters_of(self, kernel: Kernel) -> tuple[Parameter, ...] | None:
        return next((launch.parameters for launch in self.launches_of(kernel)), None)


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """A row that has no object, because the op's predicate refused it."""

    name: str
    row: Json  # with each cell of a table as its text
    reason: str
    inputs: Inputs
    gap: Gap | None = None


@dataclass(frozen=True)
class Lock:
    """All that git knows of one folder's objects."""

    op: str
    op_path: str | None  # a version 1 lock has only the op's name
    target: str
    recipe: Recipe
    contract_sha256: str  # stored as `declarations_sha256`
    objects: dict[str, BuiltObject]
    manifest_sha256: str
    contents: Contents
    skipped: dict[str, SkippedRow] = field(default_factory=dict)
    toolchain_keys: tuple[str, ...] = ()  # those that op.yaml set, and not params.yaml
    version: int = VERSION  # of the stored file. Only `old_formats` looks at it
    # What a merge or an edit has done to the file since krepro wrote it.
    is_altered: bool = False
    altered_objects: frozenset[str] = frozenset()

    @property
    def trusted(self) -> dict[str, BuiltObject]:
        """The objects whose entries are as krepro wrote them."""
        return {
            name: built for name, built in self.objects.items() if name not in self.altered_objects
        }

    @property
    def inputs(self) -> Inputs:
        return inputs_of([*self.objects.values(), *self.skipped.values()])

    def has_source_of(self, built: BuiltObject) -> bool:
        return self.recipe.has_source and not built.is_kept

    def digests(self) -> dict[str, str]:
        """The SHA-256 of every file in the folder."""
        files = {built.file: built.sha256 for built in self.objects.values()}
        return files | {MANIFEST: self.manifest_sha256}


def inputs_of(objects: Iterable[BuiltObject | SkippedRow]) -> Inputs:
    """All that any of these objects was made from."""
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
