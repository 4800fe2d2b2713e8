from support import SHARDS, Project


def test_outside_a_workspace_it_checks_what_it_can_and_never_passes_on_nothing(frozen, tmp_path):
    def check(prefix):
        return Project(tmp_path).krepro("check-shards", "--out", prefix, "--json")

    assert check("workspace/build/install").json["entries"] > 20
    assert check("nowhere").codes == {"nothing-to-check"}
    frozen.flip(f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack", 700)
    assert check("workspace/build/install").codes == {"entry-damaged"}
