import json

import pytest

from support import CONV, SHARDS

SHARD = f"{SHARDS}/gfx942"
OP = f"{SHARD}/FlyDSL/scale/flydsl_scale"


@pytest.mark.parametrize(
    ("dialect", "provider", "key"),
    [("a", "heuristic", "heuristic"), ("b", "adapter", "sort_kernel_catalog")],
)
def test_either_heuristic_dialect_can_be_chosen(built, dialect, provider, key):
    built.edit("params.yaml", "heuristics: portable", f"heuristics: {dialect}")
    built.edit("params.yaml", "provider: portable", f"provider: {provider}")
    assert built.krepro("check-shards").code == 1
    assert (built.krepro("pack").code, built.krepro("check-shards").code) == (0, 0)
    assert key in json.loads((built / f"{OP}.ued.json").read_text())


def test_both_producers_share_an_archive_and_all_27_fields_of_the_spec_are_bound(built):
    built.edit("flydsl/scale/op.yaml", "gfx942, gfx12-generic", "gfx950")
    built.add_catalog_op(
        CONV, "gfx950", "[{N: 1, Hi: 8, Wi: 8, C: 8, K: 8, Y: 1, X: 1, dtype: bf16, tile_k: 64}]"
    )
    built.regenerate()
    built.krepro("pack")
    assert built.krepro("check-shards", "--json").json["entries"] == 3
    assert len(list((built / SHARDS).rglob("*.kpack"))) == 1

    path = f"{SHARDS}/gfx950/rocKE/conv_fwd/rocke_conv_fwd_gfx950.kdp.json"
    pack = json.loads((built / path).read_text())
    (consumer,) = pack["provenance"]["specialization_contract"]["consumers"]
    added = ["kernel_family", "direct_variant", "block_w", "block_waves"]
    assert len(consumer["bindings"]) == 27 and consumer["matcher_only_fields"] == added
    assert list(pack["kernelDescriptors"][0]["metadata"]) == consumer["metadata_fields"] + added
    assert pack["engine"] == "29423f05-8c7b-468a-930b-9e88ca7c99ee"
    built.edit(path, '"tile_k":64', '"tile_k":128')
    assert "spec that was compiled" in built.krepro("check-shards").out
