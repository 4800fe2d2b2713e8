"""Find the row of the tables that computes an instruction.

A row has the name that gfx9 gives the instruction, and the vector instruction's name if the scalar
unit has the same operation.
"""

import functools
import re

# Each pair is a pattern and its replacement. They are all applied, in this order.
_RENAMES = (
    # The names of later generations
    (r"(?<!_mad)_nc_|_num_", "_"),
    (r"^v_(add|sub|subrev)_co_ci_u32", r"v_\1_ci"),
    (r"^s_(add|sub)_co_ci_u32", r"v_\1_ci"),
    (r"^v_add_ci", "v_addc_co_u32"),
    (r"^v_sub(rev)?_ci", r"v_subb\1_co_u32"),
    (r"^s_(add|sub|addk)_co_", r"s_\1_"),
    (r"^v_mad_co_", "v_mad_"),
    (r"_(and|or)_not1_", r"_\1n2_"),
    (r"_(and|or)_not0_", r"_\1n1_"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_cls_i32", "v_ffbh_i32"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_cls_i32$|^s_flbit_i32$", "s_flbit_i32_i32"),
    (r"^s_cls_i32_i64", "s_flbit_i32_i64"),
    (r"^s_ctz_i32", "s_ff1_i32"),
    (r"_cvt_floor_", "_cvt_flr_"),
    (r"_cvt_nearest_", "_cvt_rpi_"),
    (r"_cvt_pk_rtz_", "_cvt_pkrtz_"),
    (r"_dx9_zero_", "_legacy_"),
    # Forms that differ only in where their operands come from
    (r"^v_dual_", "v_"),
    (r"_(fmac|fmaak|fmamk)_", "_fma_"),
    (r"^v_(mac|madak|madmk)_f(16|32)", r"v_mad_f\2"),
    (r"^(v_dot\d)(c|acc)_", r"\1_"),
    (r"^v_(mad|fma|div_fixup)_legacy_([fiu]16)", r"v_\1_\2"),
    (r"^v_accvgpr_(read|write|mov)_b32|^v_movrel(s|d|sd)_b32", "v_mov_b32"),
    (r"^v_rcp_iflag_", "v_rcp_"),
    (r"^s_movk_i32", "s_mov_b32"),
    (r"^s_cmovk_i32", "s_cmov_b32"),
    (r"^s_(add|mul|cmp)k_", r"s_\1_"),
    (r"^s_movrel[sd]_", "s_mov_"),
    # Scalar instructions that compute the same as a vector instruction
    (r"^s_(add|sub|addc|subb)_u32", r"v_\1_co_u32"),
    (r"^s_mul_i32", "v_mul_lo_u32"),
    (r"^s_(mov_|mul_hi_|cvt_(?!hi)|\w+_u64$(?<!bfe_u64)|(?!cvt)\w+_f(16|32)$)", r"v_\1"),
    (r"^s_cmp_|^v_cmpx_", "v_cmp_"),
    (r"^v_s_", "v_"),
)
# On gfx8 these have a carry, and gfx9 gave their names to instructions without one.
_GFX8_CARRIES = re.compile(r"v_(addc?|subb?(?:rev)?)_u32")


@functools.cache
def row_name(mnemonic: str, major: int) -> str:
    """Return the name of the row for a mnemonic of the generation `major`, whether or not it exists."""
    if major == 8 and (match := _GFX8_CARRIES.fullmatch(mnemonic)):
        return f"v_{match[1]}_co_u32"
    for pattern, replacement in _RENAMES:
        mnemonic = re.sub(pattern, replacement, mnemonic)
    return mnemonic
