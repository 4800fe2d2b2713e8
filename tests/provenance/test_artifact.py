import shutil

from krepro.common.digests import sha256
from support import SCALE, SCALE_F32, SHARDS

ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"


def test_every_way_of_naming_an_object_gives_the_same_answer(built):
    digest = sha256((built / SCALE_F32).read_bytes())
    answer = built.krepro("trace", digest, "--json").only_object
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
        assert built.krepro("trace", *what, "--json").only_object == answer
    assert len(built.krepro("trace", ARCHIVE, "--json").json["objects"]) == 2
    assert digest in built.krepro("trace", "gfx942/scale_f32_n64.hsaco", cwd=SCALE).out


def test_an_ambiguous_name_lists_its_candidates(pristine):
    outcome = pristine.krepro("trace", "scale_f32_n64")
    assert outcome.code == 2
    assert (
        f"{SCALE}/gfx942/scale_f32_n64" in outcome.err
        and "gfx12-generic/scale_f32_n64" in outcome.err
    )
