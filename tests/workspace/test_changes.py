from support.tiny import add_builder

OP = "rocke/k"


def test_a_cell_is_text_in_a_text_field_and_its_spelling_counts(empty, toolchain):
    add_builder(empty, OP, "return len(spec.label)")
    empty.edit(f"{OP}/kernel.py", "    n: int\n", "    n: int\n    label: str\n")
    empty.edit(f"{OP}/op.yaml", "{n: 1}", "{table: t.csv}")
    empty.write(f"{OP}/t.csv", "n,label\n1,Null\n2,007\n16,TRUE\n")
    empty.regenerate()
    empty.commit()
    traced = empty.krepro("trace", f"{OP}/gfx942", "--json").json["objects"]
    labels = [entry["spec"]["label"] for entry in traced]
    assert sorted(labels) == ["007", "Null", "TRUE"]
    assert empty.krepro("status").code == empty.krepro("rebuild", "k2").code == 0
    empty.write(f"{OP}/t.csv", "n,label\n1,Null\n2,7\n16.000,TRUE\n")
    assert empty.krepro("status", "--json").json["stale"][0]["objects"] == ["k16", "k2"]
    assert "may mean 16 or 16000" in empty.compile()["k16"].cause
