from krepro.formats.amdgpu import TARGETS
from krepro.isa.chips import chip_of


def test_a_generic_target_has_the_caches_of_its_members():
    for name in ("gfx11-generic", "gfx12-generic"):
        for member in TARGETS[name].members:
            assert chip_of(member).caches is chip_of(name).caches
