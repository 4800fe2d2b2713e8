import shutil

import pytest

from krepro.common.digests import sha256
from krepro.toolchain.setup import toolchains_of
from support import REQUIREMENTS, SCALE, SCALE_F32, SHARDS


@pytest.mark.long
def test_an_old_shard_is_traced_and_rebuilt_after_source_and_toolchain_changed(
    built, toolchain, tmp_path
):
    first = built.sh("git rev-parse HEAD").out.strip()
    shard = shutil.copytree(built / SHARDS / "gfx942", tmp_path / "shipped/gfx942")
    archive = shard / "kpack/hip_kernel_provider_gfx942.kpack"
    extracted = built.krepro(
        "kpack", "extract", archive, "scale_f32_n64", "--out", tmp_path
    ).out.strip()
    digest = sha256((built / SCALE_F32).read_bytes())

    built.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    built.edit(f"{SCALE}/op.yaml", "scale_{dtype}", "renamed_{dtype}")
    built.append(REQUIREMENTS, "# a later toolchain\n")
    toolchains = tmp_path / "toolchains"
    toolchains.mkdir()
    later = toolchains / toolchains_of(built.workspace)[0].folder.name
    later.symlink_to(toolchain.folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KREPRO_TOOLCHAIN_DIR", str(toolchains))
        built.regenerate()
    built.commit("Move on")

    clone = built.clone(tmp_path / "no data")
    clone.env["KREPRO_TOOLCHAIN_DIR"] = str(toolchains)
    answer = clone.krepro("trace", extracted, "--json").only_object
    assert (answer["commit"]["id"], answer["sha256"], answer["current"]) == (first, digest, False)
    for what in ("gfx942/scale_f32_n64", answer["descriptor_id"], digest[:8]):
        assert clone.krepro("trace", what, "--json").only_object == answer
    assert f"krepro toolchain install --rev {first}" in clone.krepro("rebuild", extracted).err

    later.rename(toolchains / toolchain.folder.name)
    before = clone.tree(".")
    assert clone.krepro("rebuild", extracted, "--output", tmp_path / "again").code == 0
    assert sha256((tmp_path / "again").read_bytes()) == digest
    result = clone.krepro("rebuild", shard, "--json").json
    assert (result["ok"], result["commit"], result["objects"]) == (True, first, 2)
    assert clone.tree(".") == before

    shallow = built.clone(tmp_path / "shallow", "--depth 1").krepro("trace", extracted)
    assert shallow.code == 1 and "git fetch --unshallow" in shallow.out
