def test_a_field_in_a_name_uses_its_default_and_the_compile_checks_it(tiny):
    tiny.edit("rocke/k/op.yaml", "k{n}", "k{n}_t{tile}")
    assert "no constant default" in tiny.krepro("status").err
    tiny.edit("rocke/k/kernel.py", "    n: int\n", "    n: int\n    tile: int = 64\n")
    assert tiny.compile().keys() == {"k1_t64", "k5_t64"}
    changes_it = "    def __post_init__(self): object.__setattr__(self, 'tile', 8)\n"
    tiny.edit("rocke/k/kernel.py", "= 64\n", f"= 64\n{changes_it}")
    assert "tile is 64, but the spec has 8" in tiny.compile()["k1_t64"].cause
