"""How a host has to start a kernel. No code object says that, so it is recorded beside the bytes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from krepro.common.expression import Expression

SCALAR_BYTES = {
    "ptr": 8, "bool": 1, "i8": 1, "u8": 1, "i16": 2, "u16": 2, "i32": 4, "u32": 4, "i64": 8,
    "u64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8,
}  # fmt: skip
NO_CLUSTER = (1, 1, 1)
# The start of a gap that only a version 2 lock records. A builder that fails now fails its object.
BUILDER_FAILED = "the builder then failed, so a later launcher would be missing"

Sizes = tuple[Expression, ...]  # along x, y and z


def is_integer(kind: str) -> bool:
    return kind.startswith(("i", "u")) or kind == "bool"


@dataclass(frozen=True)
class Parameter:
    """An argument's name and type."""

    name: str
    members: tuple[tuple[str, str], ...]  # (name, type); a scalar has one, with no name

    @property
    def kind(self) -> str:
        return "global_buffer" if self.members == (("", "ptr"),) else "by_value"

    @property
    def size(self) -> int:
        return sum(SCALAR_BYTES[kind] for _, kind in self.members)

    @property
    def values(self) -> dict[str, str]:
        """The type of each of its parts, by the name that an expression has for it."""
        return {f"{self.name}.{name}" if name else self.name: kind for name, kind in self.members}


@dataclass(frozen=True)
class Launch:
    """One start of a kernel. What is None is not known.

    Its expressions name the kernel's arguments, and the values under `host`.
    """

    symbol: str
    parameters: tuple[Parameter, ...] | None = None
    grid: Sizes | None = None  # in workgroups
    block: Sizes | None = None
    dynamic_lds: Expression | None = None
    cluster: Sizes | None = NO_CLUSTER
    condition: Expression | None = 1  # it is started only if that is not zero
    host: tuple[Parameter, ...] = ()  # what the host knows, and the kernel is not given
    # By argument: what the launcher passes, unless that is its own parameter of the same name.
    passed: tuple[tuple[str, str], ...] = ()
    source_names: tuple[str, ...] = ()  # of the arguments, if op.yaml calls them otherwise
    is_in_a_loop: bool = False  # how often it is started is then not known
    gap: str | None = None  # why it could not be traced in full
    launcher_sha256: str | None = None  # of the launcher's IR, if that says more than was traced
    # Numbers that were traced beside an unknown size, as (part, axis, size). They are not recorded.
    fixed_sizes: tuple[tuple[str, int, int], ...] = field(default=(), compare=False)

    @property
    def parts(self) -> dict[str, Sizes | None]:
        """Each part that is an expression, or three of them."""
        return {
            "grid": self.grid,
            "block": self.block,
            "dynamic_lds": None if self.dynamic_lds is None else (self.dynamic_lds,),
            "cluster": self.cluster,
            "when": None if self.condition is None else (self.condition,),
        }

    @property
    def unknown_parts(self) -> list[str]:
        unknown = [name for name, part in self.parts.items() if part is None]
        return unknown if self.parameters is not None else ["arguments", *unknown]

    @property
    def is_cut_short(self) -> bool:
        """Whether its builder failed after it, and might have gone on to another launcher."""
        return self.gap is not None and self.gap.startswith(BUILDER_FAILED)

    @property
    def expressions(self) -> Iterator[Expression]:
        return (each for part in self.parts.values() for each in part or ())

    def with_part(self, name: str, part: Sizes | None) -> "Launch":
        first = part[0] if part else None
        match name:
            case "grid":
                return replace(self, grid=part)
            case "block":
                return replace(self, block=part)
            case "cluster":
                return replace(self, cluster=part)
            case "dynamic_lds":
                return replace(self, dynamic_lds=first)
        return replace(self, condition=first)

    def mapped(self, change: Callable[[Expression], Expression]) -> "Launch":
        """With each of its expressions changed."""
        launch = self
        for name, part in self.parts.items():
            launch = launch.with_part(name, part and tuple(map(change, part)))
        return launch


def fixed_block(launch: Launch) -> tuple[int, ...] | None:
    sizes = tuple(size for size in launch.block or () if isinstance(size, int))
    return sizes if len(sizes) == 3 else None


def fixed_lds(launch: Launch) -> int:
    """Its dynamic LDS, or 0 if that is not one known number."""
    return launch.dynamic_lds if isinstance(launch.dynamic_lds, int) else 0
