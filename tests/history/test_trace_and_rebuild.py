import json
import shutil

import pytest

from krepro.common.digests import sha256
from krepro.toolchain.setup import toolchains_of
from support import REQUIREMENTS, SCALE, SCALE_F32, SHARDS

ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"


def only_object(outcome):
    assert outcome.code == 0, outcome.text
    (answer,) = outcome.json["objects"]
    return answer


def test_every_way_of_naming_an_object_gives_the_same_answer(built):
    digest = sha256((built / SCALE_F32).read_bytes())
    answer = only_object(built.krepro("trace", digest, "--json"))
    assert (answer["op"], answer["target"], answer["spec"]) == (
        "scale",
        "gfx942",
        {"dtype": "f32", "n": 64},
    )
    assert answer["sources"][f"{SCALE}/kernel.py"] == sha256(
        (built / SCALE / "kernel.py").read_bytes()
    )
    assert (answer["commit"]["subject"], answer["shards"]) == ("Add scale", ["gfx942"])
    assert (
        answer["descriptor_id"] in next((built / SHARDS / "gfx942").rglob("*.kdp.json")).read_text()
    )
    shutil.copy(built / SCALE_F32, built / "mystery.bin")
    for what in (
        [digest[:10].upper()],
        ["gfx942/scale_f32_n64"],
        ["scale_f32_n64", "--targets", "gfx942"],
        [answer["descriptor_id"].upper()],
        ["mystery.bin"],
        [ARCHIVE, "scale_f32_n64"],
        [f"{ARCHIVE}:{answer['toc_key']}"],
    ):
        assert only_object(built.krepro("trace", *what, "--json")) == answer
    assert len(built.krepro("trace", ARCHIVE, "--json").json["objects"]) == 2
    assert digest in built.krepro("trace", "gfx942/scale_f32_n64.hsaco", cwd=SCALE).out


def test_an_ambiguous_name_lists_its_candidates(pristine):
    outcome = pristine.krepro("trace", "scale_f32_n64")
    assert outcome.code == 2
    assert (
        f"{SCALE}/gfx942/scale_f32_n64" in outcome.err
        and "gfx12-generic/scale_f32_n64" in outcome.err
    )


def test_an_unknown_object_says_what_it_can_and_rebuild_explains_it(built, program):
    program("llvm-objdump-22")
    content = (built / SCALE_F32).read_bytes()
    three, five = (bytes.fromhex(text) for text in ("00004040", "0000a040"))
    built.write(SCALE_F32, content.replace(three, five))
    outcome = built.krepro("trace", SCALE_F32)
    assert outcome.code == 1 and "for gfx942: scale_0 (1 arguments" in outcome.out

    outcome = built.krepro("rebuild", SCALE_F32)
    assert outcome.code == 1 and "section .text" in outcome.out
    assert (
        "-v_mul_f32_e32 v1, 0x40a00000" in outcome.out
        and "+v_mul_f32_e32 v1, 0x40400000" in outcome.out
    )
    kept = built.tree(f"build/rebuild/{SCALE}/gfx942/scale_f32_n64")
    assert kept == {"expected.hsaco": content.replace(three, five), "rebuilt.hsaco": content}


def test_one_name_in_two_ops_traces_to_each_source(built):
    built.add_op("flydsl/twin", built / SCALE)
    built.edit("flydsl/twin/factors.py", "3.0", "9.0")
    built.edit("flydsl/twin/op.yaml", ", gfx12-generic", "")
    built.regenerate()
    built.krepro("pack")
    for op in ("scale", "twin"):
        answer = only_object(
            built.krepro("trace", f"flydsl/{op}/gfx942/scale_f32_n64.hsaco", "--json")
        )
        assert f"flydsl/{op}/factors.py" in answer["sources"]
    # The f16 objects are equal bytes, which the archive stores once.
    answers = built.krepro("trace", ARCHIVE, "--json").json["objects"]
    assert sorted(answer["op"] for answer in answers) == ["scale", "scale", "twin", "twin"]


def test_an_old_shard_is_traced_and_rebuilt_after_source_and_toolchain_moved(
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
    built.append(REQUIREMENTS, "# a later pin\n")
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
    answer = only_object(clone.krepro("trace", extracted, "--json"))
    assert (answer["commit"]["id"], answer["sha256"], answer["current"]) == (first, digest, False)
    for what in ("gfx942/scale_f32_n64", answer["descriptor_id"], digest[:8]):
        assert only_object(clone.krepro("trace", what, "--json")) == answer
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


def test_a_folder_is_rebuilt_from_its_commit_whatever_the_working_tree_holds(built, tmp_path):
    built.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    assert built.krepro("rebuild", f"{SCALE}/gfx942", "--output", tmp_path / "folder").code == 0
    assert built.tree(tmp_path / "folder") == built.tree(f"{SCALE}/gfx942")


def test_a_shard_with_a_changed_descriptor_does_not_rebuild(built):
    path = next((built / SHARDS / "gfx942").rglob("*.udd.json"))
    path.write_text(json.dumps(json.loads(path.read_text())))
    (mismatch,) = built.krepro("rebuild", f"{SHARDS}/gfx942", "--json").json["mismatches"]
    assert mismatch["label"].endswith(".udd.json") and len(mismatch["kept"]) == 2
