"""Tell which instructions are known to replace all of their destination in each active lane.

Many instructions keep a part of it: most with a result of 16 bits or fewer, those that move values
between lanes, and those that accumulate. Each generation adds more, so this lists the others. An
instruction that is missing here only makes a diff show instructions in place of a renaming.
"""

import re

from krepro.isa.instruction import Instruction

_OPERATIONS = (
    # Moves and selection
    r"mov|movk|cselect|cndmask|read(first)?lane|accvgpr_(read|write|mov)|getreg|get_?pc",
    # Arithmetic
    r"(add|sub|subrev)(_nc|_co|_co_ci)?|(addc|subb|subbrev)(_co)?|add3|abs|mul(_lo|_hi|_legacy)?",
    r"(mad|fma)(ak|mk|_co|_nc|_mix)?|(min|max|min3|max3|med3|minmax|maxmin)(_num)?|dot\d",
    r"rcp(_iflag)?|rsq|sqrt|exp|log|sin|cos|ldexp|frexp_(exp|mant)|div_(scale|fmas|fixup)",
    r"floor|ceil|trunc|rndne|fract|cvt|cvt_pk",
    # Bits
    r"(and|or|xor|xnor|nand|nor|(and|or)(n2|_not1))(_saveexec)?|not|or3|xor3|and_or|xad|bitop3",
    r"(lshl|lshr|ashr)(rev)?|lshl\d?_add|lshl_or|add_lshl|bf[eim]|bf?rev|align(bit|byte)|perm",
    r"bcnt[01]?|mbcnt_(lo|hi)|ff[01]|ffb[hl]|flbit|c[lt]z|sext|pack(_[lh][lh])?",
)
_WIDE_RESULT = r"[bfiu](32|64)(_[a-z]+\d+)?"  # The type of the sources may follow.
_WHOLE_WORDS = r"dword(x\d+)?|b(32|64|96|128|256|512)|[us](byte|short)|[iu](8|16)"
_MNEMONICS = re.compile(
    "|".join(
        (
            rf"(s|v|v_dual)_({'|'.join(_OPERATIONS)})(_{_WIDE_RESULT})",
            r"v_cmpx?_\w+",
            # Two results of 16 bits fill a register.
            r"v_pk_(add|sub|mul|mul_lo|fma|mad|(min|max)(_num)?|mov)_(b?f|[biu])(16|32)",
            r"v_cvt_pk(_?rtz)?_b?f16_f32",
            r"v_(mfma|wmma)(_scale)?_[fi](32|64)_\w+",
            rf"(s|s_buffer|buffer|global|flat|scratch)_load_({_WHOLE_WORDS})",
            rf"ds_(read|read2|read2st64|load|load_2addr(_stride64)?)_({_WHOLE_WORDS})",
            r"ds_read_b\d+_tr_b\d+|(ds|global)_load_tr\d*_b\d+|ds_(bpermute|swizzle)_b32",
            r"(global|flat)_atomic_\w+|ds_\w+_rtn_[bfiu](32|64)",
        )
    )
)
# With DPP, a lane may be left out. With SDWA or `tfe`, a part of the destination may be.
_LIMITS_THE_WRITE = re.compile(r"_dpp |UNUSED_PRESERVE| tfe\b")


def writes_whole_destination(instruction: Instruction) -> bool:
    """Return whether an instruction's result is sure not to depend on its destination's old value."""
    is_listed = _MNEMONICS.fullmatch(instruction.name) is not None
    return is_listed and not _LIMITS_THE_WRITE.search(instruction.text)
