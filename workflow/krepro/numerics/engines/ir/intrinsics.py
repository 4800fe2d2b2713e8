"""Which function of `runtime.c` stands for each AMDGPU intrinsic."""

import re
from typing import NamedTuple

_AXES = {"x": 0, "y": 1, "z": 2}
_NO_EFFECT = re.compile(
    r"s\.waitcnt|s\.wait\.\w+|s\.setprio|s\.sleep|s\.nop|sched\.barrier|sched\.group\.barrier"
    r"|iglp\.opt|s\.barrier\.signal"
)
_PLAIN = {
    r"s\.barrier|s\.barrier\.wait": "barrier",
    r"implicitarg\.ptr": "hidden_arguments",
    r"wave\.barrier": "wave_barrier",
    r"mbcnt\.lo": "mbcnt_lo",
    r"mbcnt\.hi": "mbcnt_hi",
    r"ds\.bpermute": "bpermute",
    r"ds\.swizzle": "swizzle",
    r"readfirstlane(\.\w+)?": "read_first_lane",
    r"readlane(\.\w+)?": "read_lane",
    r"ballot\.i(32|64)": "ballot",
    r"update\.dpp\.[if]32": "dpp",
    r"permlanex16(\.[if]32)?": "permlanex16",
    r"perm": "byte_permute",
    r"make\.buffer\.rsrc(\.\w+)*": "make_resource",
    r"raw(\.ptr)?\.buffer\.load\.v?\d*(i|f|bf)\d+": "buffer_load",
    r"raw(\.ptr)?\.buffer\.store\.v?\d*(i|f|bf)\d+": "buffer_store",
    r"(rcp|rsq|sqrt|exp2|log)\.f32": r"\1",
}
_OF_A_WHOLE_WAVE = (
    "wave_barrier bpermute swizzle read_first_lane read_lane ballot dpp permlanex16 permlane_swap mfma wmma"
).split()
# The runtime takes the tile's size and depth, and the input type.
_MFMA = re.compile(r"mfma\.f32\.(16x16x16|16x16x32|32x32x8|32x32x16)\.?(f16|bf16)(\.1k)?")
_WMMA = re.compile(r"wmma\.f32\.16x16x16\.(f16|bf16)(\.v8f32\.v(8|16)[if]16)?")


class StandIn(NamedTuple):
    """The function of the runtime that takes an intrinsic's place."""

    function: str | None  # None: the intrinsic only affects timing
    constants: tuple[int, ...] = ()

    @property
    def joins_lanes(self) -> bool:
        return self.function in _OF_A_WHOLE_WAVE


def stand_in(intrinsic: str) -> StandIn | None:
    """`intrinsic` is what follows `llvm.amdgcn.`. None if the runtime cannot run it."""
    if _NO_EFFECT.fullmatch(intrinsic):
        return StandIn(None)
    if found := re.fullmatch(r"(workitem|workgroup)\.id\.([xyz])", intrinsic):
        return StandIn(f"{found[1]}_id", (_AXES[found[2]],))
    if found := re.fullmatch(r"permlane(16|32)\.swap", intrinsic):
        return StandIn("permlane_swap", (int(found[1]),))
    if found := _MFMA.fullmatch(intrinsic):
        size, _, depth = map(int, found[1].split("x"))
        return StandIn("mfma", (size, depth, found[2] == "bf16"))
    if found := _WMMA.fullmatch(intrinsic):
        return StandIn("wmma", (found[1] == "bf16",))
    for pattern, function in _PLAIN.items():
        if found := re.fullmatch(pattern, intrinsic):
            return StandIn(found.expand(function))
    return None
