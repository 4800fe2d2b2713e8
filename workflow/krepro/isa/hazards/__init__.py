"""The pairs of instructions that the hardware does not keep apart by itself, for each processor.

`rules.py` says how a rule is written. The other modules hold the rules.
"""

import functools
import re

from krepro.isa.hazards import cdna, cdna5, rdna
from krepro.isa.hazards.rules import HazardRules

# Each key is a pattern of processors. Lint checks only these.
_RULES = {
    r"gfx90a": cdna.GFX90A,
    r"gfx94[012]": cdna.GFX942,
    r"gfx950": cdna.GFX950,
    r"gfx110\d": rdna.GFX110X,
    r"gfx11[57]\d": rdna.GFX115X,
    r"gfx120\d": rdna.GFX120X,
    # gfx1251's WMMAs take longer, and AMD has published no manual for it.
    r"gfx1250": cdna5.GFX1250,
}


@functools.cache
def hazard_rules(processors: tuple[str, ...]) -> HazardRules | None:
    """Return the rules for code that must run on all of these processors, or None if any is unknown."""
    merged = HazardRules()
    for processor in processors:
        matching = [rules for pattern, rules in _RULES.items() if re.fullmatch(pattern, processor)]
        if not matching:
            return None
        merged = merged.joined_with(matching[0])
    return merged
