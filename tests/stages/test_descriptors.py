def test_descriptors_check_sees_every_difference_and_writes_nothing(built):
    folder = "build/descriptors/FlyDSL/scale"
    assert built.krepro("descriptors", "--check").code == 0
    built.edit(f"{folder}/gfx942/flydsl_scale.kdp.json", '"n": 64', '"n": 65')
    built.write(f"{folder}/foreign.json", "{}")
    (built / folder / "flydsl_scale.udd.json").unlink()
    before = built.tree("build")
    assert built.krepro("descriptors", "--check", "--json").codes == {
        "descriptor-changed",
        "descriptor-extra",
        "descriptor-missing",
    }
    assert built.tree("build") == before
    assert (built.krepro("descriptors").code, built.krepro("descriptors", "--check").code) == (0, 0)
