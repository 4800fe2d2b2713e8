import pytest

from krepro.common.mangling import names_of, source_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_Z", "_Z"),
        ("_Z3add4PairPf", "add"),
        ("_ZL9scale_f32IfEvPKT_", "scale_f32"),
        ("_ZN3opsL4geluI6__halfLi64EEEvPKT_PS2_j", "ops::gelu"),
        ("_ZN12_GLOBAL__N_12k2Ev", "k2"),
    ],
)
def test_a_symbol_gives_its_name_in_the_source(symbol, name):
    assert source_name(symbol) == name


def test_namespaces_may_be_left_out():
    assert names_of("_ZN1a1b1kEv") == ["_ZN1a1b1kEv", "a::b::k", "b::k", "k"]
