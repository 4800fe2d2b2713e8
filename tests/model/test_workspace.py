from support import SCALE

OP = f"{SCALE}/op.yaml"


def test_a_misnamed_op_file_is_not_taken_for_a_removed_op(unbuilt):
    (unbuilt / OP).rename(unbuilt / SCALE / "op.yml")
    assert "rename it to op.yaml" in unbuilt.krepro("status").err


def test_reading_again_parses_only_an_op_whose_files_have_changed(packed):
    before = packed.workspace
    ops = dict(before.ops)
    packed.append("rocke/k/rows.csv", "11\n")
    now = before.read_again().ops
    assert now["rocke/second"] is ops["rocke/second"]
    assert len(now["rocke/k"].instances) == len(ops["rocke/k"].instances) + 1


def test_an_op_that_no_root_would_find_is_refused(unbuilt):
    unbuilt.edit("params.yaml", "[flydsl,", "[flydls,")
    assert "did you mean 'flydsl'" in unbuilt.krepro("status").err
    unbuilt.edit("params.yaml", "[flydls,", "[flydsl/scale,")
    assert "move the op into a folder" in unbuilt.krepro("status").err
