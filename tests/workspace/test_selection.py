from support import SCALE


def test_an_op_with_nothing_for_the_architectures_is_dormant(built):
    built.edit("params.yaml", "architectures: []", "architectures: [gfx1030]")
    for stage in ("gate", "descriptors", "pack"):
        assert built.krepro(stage, "--json").codes == {"nothing-to-check"}
    packed = built.krepro("pack", "--allow-empty", "--json").json
    assert (packed["dormant"], len(packed["removed"])) == ([SCALE], 3)
    assert built.krepro("check-shards", "--json").codes == {"nothing-to-check"}
