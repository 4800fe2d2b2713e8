def test_an_unknown_op_or_target_lists_the_known_ones(unbuilt):
    assert "Known: scale" in unbuilt.krepro("status", "--ops", "scael").err
    assert "served by gfx12-generic" in unbuilt.krepro("status", "--targets", "gfx1200").err
