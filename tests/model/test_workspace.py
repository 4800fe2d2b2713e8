from support import SCALE

OP = f"{SCALE}/op.yaml"


def test_a_misnamed_op_file_is_not_taken_for_a_removed_op(unbuilt):
    (unbuilt / OP).rename(unbuilt / SCALE / "op.yml")
    assert "rename it to op.yaml" in unbuilt.krepro("status").err
