"""What each target's caches demand of a release and an acquire, and how its instructions name a scope.

The rules are those of https://llvm.org/docs/AMDGPUUsage.html#memory-model. The agent is the GPU. The
near cache is a compute unit's own, and the far caches are all the others that the agent does not share.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from krepro.engines.machine.native.library import Rule
from krepro.engines.machine.native.steps import Flag, Kind, Scope
from krepro.isa.chips import Caches, Chip
from krepro.isa.descriptor import KernelDescriptor

_BOTH_CACHES = Flag.INVALIDATES_NEAR | Flag.INVALIDATES_FAR
_SPLIT_WORKGROUP = Rule.WORKGROUP_NEEDS_WAIT | Rule.WORKGROUP_NEEDS_INVALIDATE


@dataclass(frozen=True, kw_only=True)
class MemoryModel:
    """The rules of targets that have the same caches."""

    rules: Rule
    # The scope that each combination of modifiers gives. The first that an instruction has applies.
    scopes: Mapping[tuple[str, ...], Scope]
    # The kinds of access that have the agent's scope whatever their modifiers say.
    always_coherent: tuple[Kind, ...] = ()
    # The caches that an instruction invalidates, if it names no scope.
    invalidations: Mapping[str, Flag] = field(default_factory=dict)
    # The descriptor's word and bit that let a workgroup span several compute units, if there is one.
    split_bit: tuple[str, int] | None = None

    def scope_of(self, modifiers: Mapping[str, str]) -> Scope:
        """Return the scope that an instruction's modifiers name."""
        given = {f"{name}:{value}" if value else name for name, value in modifiers.items()}
        for needed, scope in self.scopes.items():
            if given.issuperset(needed):
                return scope
        return Scope.WAVE

    def scope_of_access(self, kind: Kind, modifiers: Mapping[str, str]) -> Scope:
        """Return the scope within which an access goes past the caches."""
        return Scope.AGENT if kind in self.always_coherent else self.scope_of(modifiers)

    def invalidated_caches(self, mnemonic: str, modifiers: Mapping[str, str]) -> Flag:
        """Return the caches that an instruction invalidates."""
        by_scope = {Scope.AGENT: _BOTH_CACHES, Scope.WORKGROUP: Flag.INVALIDATES_NEAR}
        return self.invalidations.get(mnemonic) or by_scope.get(self.scope_of(modifiers), Flag.NONE)


_GFX8 = MemoryModel(
    rules=Rule.STORES_ARE_UNMARKED,
    scopes={("glc",): Scope.AGENT},
    always_coherent=(Kind.STORE, Kind.ATOMIC),
    invalidations={"buffer_wbinvl1": _BOTH_CACHES, "buffer_wbinvl1_vol": _BOTH_CACHES},
)
_THREADGROUP_SPLIT, _WORKGROUP_PROCESSOR_MODE = ("rsrc3", 16), ("rsrc1", 29)
_GFX11 = replace(
    _GFX8,
    invalidations={"buffer_gl0_inv": Flag.INVALIDATES_NEAR, "buffer_gl1_inv": Flag.INVALIDATES_FAR},
    split_bit=_WORKGROUP_PROCESSOR_MODE,
)
_GFX12 = MemoryModel(
    rules=Rule.NONE,
    scopes={
        ("scope:SCOPE_SYS",): Scope.AGENT,
        ("scope:SCOPE_DEV",): Scope.AGENT,
        ("scope:SCOPE_SE",): Scope.WORKGROUP,
    },
    split_bit=_WORKGROUP_PROCESSOR_MODE,
)

_MODELS = {
    Caches.GFX8: _GFX8,
    Caches.GFX90A: replace(_GFX8, split_bit=_THREADGROUP_SPLIT),
    Caches.GFX942: MemoryModel(
        rules=Rule.AGENT_NEEDS_WRITE_BACK,
        # Only scalar instructions still have `glc`.
        scopes={("sc1",): Scope.AGENT, ("glc",): Scope.AGENT, ("sc0",): Scope.WORKGROUP},
        always_coherent=(Kind.ATOMIC,),
        split_bit=_THREADGROUP_SPLIT,
    ),
    Caches.GFX10: replace(_GFX11, scopes={("glc", "dlc"): Scope.AGENT, ("glc",): Scope.WORKGROUP}),
    Caches.GFX11: _GFX11,
    Caches.GFX12: _GFX12,
    Caches.GFX1250: replace(
        _GFX12, rules=Rule.WORKGROUP_NEEDS_WAIT | Rule.AGENT_NEEDS_WRITE_BACK, split_bit=None
    ),
}


def memory_model_of(chip: Chip) -> MemoryModel:
    """Return the memory model of a chip."""
    return _MODELS[chip.caches]


def rules_of(chip: Chip, descriptor: KernelDescriptor) -> Rule:
    """Return the rules of a chip's memory model, in the mode that a kernel asks for."""
    model = memory_model_of(chip)
    if model.split_bit is None:
        return model.rules
    word, bit = model.split_bit
    is_split = getattr(descriptor, word) >> bit & 1
    return model.rules | _SPLIT_WORKGROUP if is_split else model.rules
