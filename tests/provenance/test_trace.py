from support import SCALE, SHARDS

ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"


def test_one_name_in_two_ops_traces_to_each_source(built):
    built.add_op("flydsl/twin", built / SCALE)
    built.edit("flydsl/twin/factors.py", "3.0", "9.0")
    built.edit("flydsl/twin/op.yaml", ", gfx12-generic", "")
    built.regenerate()
    built.krepro("pack")
    for op in ("scale", "twin"):
        answer = built.krepro(
            "trace", f"flydsl/{op}/gfx942/scale_f32_n64.hsaco", "--json"
        ).only_object
        assert f"flydsl/{op}/factors.py" in answer["sources"]
    # The f16 objects are equal bytes, which the archive stores once.
    answers = built.krepro("trace", ARCHIVE, "--json").json["objects"]
    assert sorted(answer["op"] for answer in answers) == ["scale", "scale", "twin", "twin"]
