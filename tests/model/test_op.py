"""op.yaml and params.yaml are read as people write them, and their errors are explained."""

import pytest

from support import SCALE

OP = f"{SCALE}/op.yaml"
ROW = "  - {dtype: [f16, f32], n: 64}"


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (OP, "builder:", "buidler:", "op.yaml:3: unknown key 'buidler'; did you mean 'builder'?"),
        (OP, "builder: build\n", "", "add the key 'builder'"),
        (OP, "source: kernel.py", "source: a.py", "op.yaml:2: flydsl/scale/a.py does not exist"),
        (
            OP,
            "builder: build",
            "builder: build\nbuilder: b",
            "op.yaml:4: the key 'builder' is repeated",
        ),
        (OP, "gfx942,", "gfx924,", "op.yaml:4: unknown target 'gfx924'; did you mean"),
        (OP, "gfx942,", "gfx1201,", "gfx1201 and gfx12-generic overlap on gfx1201"),
        (OP, "scale_{dtype}", "scale", "op.yaml:7: duplicate instance 'scale_n64'"),
        (OP, "f16, f32", "f16, F16", "duplicate instance 'scale_F16_n64'"),
        (
            OP,
            ROW,
            ROW + "\n  - {dtype: f16, n: 64, name: twin}",
            "its fields are also those of the row",
        ),
        (OP, '"scale_', '"../scale_', "is not a safe file name"),
        (OP, "f16,", "a/b,", "is not a safe file name"),
        (OP, "{dtype}", "{dtpye}", "`name` uses {dtpye}"),
        (OP, "n: 64}", "n: []}", "op.yaml:7: n is an empty list"),
        (OP, "n: 64}", "n: 64, priority: high}", "priority must be a whole number"),
        (OP, "n: 64}", "n: 64", "check the indentation"),
        (OP, "producer: flydsl", "producer: flydls", "did you mean 'flydsl'?"),
        (OP, "producer:", "version: 2\nproducer:", "format version 2 is newer"),
        (OP, "producer:", "spills: {vgpr: 4}\nproducer:", "say why"),
        (OP, "producer:", "environment: {ARCH: x}\nproducer:", "an op cannot set ARCH"),
        (
            "params.yaml",
            "heuristics:",
            "heuristic:",
            "params.yaml:13: unknown key 'descriptors.heuristic'",
        ),
        ("params.yaml", "[flydsl,", "[../flydsl,", "must be inside the workspace"),
        (
            "params.yaml",
            "toolchain.lock",
            "other.lock",
            "other.lock: the toolchain's requirements file does not exist",
        ),
        ("params.yaml", "version: 1", "version: 7\nnovel: 1", "format version 7 is newer"),
    ],
)
def test_a_wrong_file_is_explained(unbuilt, file, old, new, expected):
    unbuilt.edit(file, old, new)
    outcome = unbuilt.krepro("status")
    assert outcome.code == 2
    assert expected in outcome.err


def test_encodings_anchors_and_tables_do_not_change_what_is_declared(unbuilt):
    def declared():
        workspace = unbuilt.workspace
        op = workspace.ops[SCALE]
        return workspace.params, op.targets, [(row.name, row.row) for row in op.instances]

    clean = declared()
    unbuilt.edit(OP, "[gfx942, gfx12-generic]", "GFX942; gfx12-Generic")
    unbuilt.edit(OP, ROW, "  - {<<: *shape, dtype: f16}\n  - {table: more.csv}")
    unbuilt.edit(OP, "producer:", "---\nx-shape: &shape {n: 0x40}\nproducer:")
    unbuilt.write(f"{SCALE}/more.csv", "My requests;\r\ndtype;n\r\nf32;64\r\n".encode("utf-8-sig"))
    for file in (OP, "params.yaml"):
        unbuilt.write(file, (unbuilt / file).read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert declared() == clean


def test_the_error_for_duplicate_names_says_which_slot_to_add(tiny):
    tiny.append("rocke/k/op.yaml", "  - {n: 3, m: [1, 2]}\n")
    assert "add {m} to `name`" in tiny.krepro("status").err


def test_two_rows_of_one_name_on_one_line_are_refused(tiny):
    head = (tiny / "rocke/k/op.yaml").read_text().partition("instances:")[0]
    tiny.write("rocke/k/op.yaml", head + "instances: [{n: 3}, {n: 3, m: 2}]\n")
    assert "make them differ" in tiny.krepro("status").err
