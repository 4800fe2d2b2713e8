from support import REQUIREMENTS, SCALE, counts
from support.tiny import cold_objects, objects

OP = "rocke/k"


def test_changed_requirements_are_named(built):
    built.append(REQUIREMENTS, "# moved\n")
    assert built.krepro("status", "--json").findings == {("stale-pin", REQUIREMENTS)}


def test_a_copied_op_ships_its_own_kernel(tiny, tmp_path):
    tiny.sh(f"cp -r {OP} rocke/shift")
    tiny.write("rocke/shift/factor.py", "VALUE = 2\n")
    assert tiny.krepro("status", "--ops", "shift", "--json").json["unchanged"] == 0
    assert counts(tiny.regenerate()) == (2, 0, 2)
    assert objects(tiny) == cold_objects(tiny, tmp_path / "cold")


def test_status_names_the_file_in_which_a_setting_changed(built):
    op = f"{SCALE}/op.yaml"

    def blamed():
        return {
            path for _, path in built.krepro("status", "--targets", "gfx942", "--json").findings
        }

    built.edit("params.yaml", "toolchain:\n", "toolchain:\n  linker_comment: one\n")
    assert blamed() == {"params.yaml"}
    built.write(f"{SCALE}/rows.csv", "dtype\nf32\n")
    built.edit(op, "{dtype: [f16, f32], n: 64}", "{table: rows.csv, n: 64, name: only}")
    built.append(op, "toolchain: {linker_comment: two}\n")
    built.regenerate(targets=["gfx942"])
    for old, new in (("two", "three"), ("toolchain: {linker_comment: three}", "")):
        built.edit(op, old, new)
        assert blamed() == {op}
    built.append(op, "toolchain: {linker_comment: two}\n")
    built.edit(op, "n: 64", "n: 32")
    assert blamed() == {f"{op}:7"}


def test_many_new_lines_of_a_table_are_one_finding(packed):
    packed.append("rocke/k/rows.csv", "".join(f"{n}\n" for n in range(100, 150)))
    status = packed.krepro("status", "--json").json
    (finding,) = status["findings"]
    assert finding["path"] == "rocke/k/rows.csv:3" and status["to_build"] == 50
