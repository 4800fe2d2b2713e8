"""Launches, which say how a host has to start a kernel.

A code object does not hold this information, so krepro records it beside the object.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from krepro.common.expression import Expression

SCALAR_BYTES = {
    "ptr": 8, "bool": 1, "i8": 1, "u8": 1, "i16": 2, "u16": 2, "i32": 4, "u32": 4, "i64": 8,
    "u64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8,
}  # fmt: skip
NO_CLUSTER = (1, 1, 1)
# Only version 2 locks record a gap that starts with this text. For a new object, it is an error.
BUILDER_FAILED = "the builder then failed, so a later launcher would be missing"

Sizes = tuple[Expression, ...]  # along x, y and z


def is_integer(kind: str) -> bool:
    """Return whether a type of SCALAR_BYTES is an integer or a bool."""
    return kind.startswith(("i", "u")) or kind == "bool"


@dataclass(frozen=True)
class Parameter:
    """The name and type of an argument."""

    name: str
    members: tuple[tuple[str, str], ...]  # (name, type); a scalar has one member, with no name

    @property
    def kind(self) -> str:
        """Return the `.value_kind` that a code object's metadata has for this argument."""
        return "global_buffer" if self.members == (("", "ptr"),) else "by_value"

    @property
    def size(self) -> int:
        """Return the argument's size in bytes."""
        return sum(SCALAR_BYTES[kind] for _, kind in self.members)

    @property
    def values(self) -> dict[str, str]:
        """Return the type of each member, by the name that expressions use for the member."""
        types = {}
        for member, kind in self.members:
            types[f"{self.name}.{member}" if member else self.name] = kind
        return types


@dataclass(frozen=True)
class Launch:
    """One start of a kernel. A field that is None is not known.

    The expressions refer to the kernel's arguments, and to the values in `host`.
    """

    symbol: str
    parameters: tuple[Parameter, ...] | None = None
    grid: Sizes | None = None  # in workgroups
    block: Sizes | None = None
    dynamic_lds: Expression | None = None
    cluster: Sizes | None = NO_CLUSTER
    condition: Expression | None = 1  # the kernel is started only if this is not zero
    host: tuple[Parameter, ...] = ()  # values that the host has, but does not pass to the kernel
    # (argument, value) for each argument that is not the launcher's parameter of the same name.
    passed: tuple[tuple[str, str], ...] = ()
    source_names: tuple[str, ...] = ()  # the source's argument names, if op.yaml renames them
    is_in_a_loop: bool = False  # if so, the number of starts is not known
    gap: str | None = None  # why the launch could not be traced in full
    launcher_sha256: str | None = None  # of the launcher's IR, if the trace does not cover it all
    # (part, axis, size) for each constant size in a part that is otherwise unknown. Not recorded.
    fixed_sizes: tuple[tuple[str, int, int], ...] = field(default=(), compare=False)

    @property
    def parts(self) -> dict[str, Sizes | None]:
        """Return the expressions of each part of the launch, by the part's name."""
        return {
            "grid": self.grid,
            "block": self.block,
            "dynamic_lds": None if self.dynamic_lds is None else (self.dynamic_lds,),
            "cluster": self.cluster,
            "when": None if self.condition is None else (self.condition,),
        }

    @property
    def unknown_parts(self) -> list[str]:
        """Return the names of the parts that are not known."""
        unknown = [name for name, part in self.parts.items() if part is None]
        return unknown if self.parameters is not None else ["arguments", *unknown]

    @property
    def is_cut_short(self) -> bool:
        """Return whether the builder failed after this launch, so later ones may be missing."""
        return self.gap is not None and self.gap.startswith(BUILDER_FAILED)

    @property
    def expressions(self) -> Iterator[Expression]:
        """Yield the expressions of all known parts."""
        for part in self.parts.values():
            if part is not None:
                yield from part

    def with_part(self, name: str, part: Sizes | None) -> "Launch":
        """Return a copy in which the part with this name is replaced."""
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
        """Return a copy in which `change` has been applied to every expression."""
        launch = self
        for name, part in self.parts.items():
            if part is not None:
                launch = launch.with_part(name, tuple(map(change, part)))
        return launch


def fixed_block(launch: Launch) -> tuple[int, ...] | None:
    """Return a launch's block size, or None unless all three dimensions are constants."""
    sizes = tuple(size for size in launch.block or () if isinstance(size, int))
    return sizes if len(sizes) == 3 else None


def fixed_lds(launch: Launch) -> int:
    """Return a launch's dynamic LDS in bytes, or 0 if it is not a known constant."""
    return launch.dynamic_lds if isinstance(launch.dynamic_lds, int) else 0
