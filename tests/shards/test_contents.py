import gzip
import json

from krepro.formats import kpack
from krepro.shards.contents import build_shard, list_contents
from krepro.workspace.selection import select
from support import SCALE, SHARDS


def test_a_generic_object_is_in_each_members_shard(pristine):
    assert {path.name for path in (pristine / SHARDS).glob("gfx*")} == {
        "gfx942",
        "gfx1200",
        "gfx1201",
    }
    stored = (pristine / SCALE / "gfx12-generic/scale_f16_n64.hsaco").read_bytes()
    for arch in ("gfx1200", "gfx1201"):
        folder = pristine / SHARDS / arch / "FlyDSL/scale/gfx12-generic"
        pack = json.loads((folder / "flydsl_scale.kdp.json").read_text())
        kernel = pack["kernelDescriptors"][0]
        archive = kpack.read((folder / kernel["kernel_source"]["library"]).read_bytes())
        assert archive.extract(archive.entries[kernel["kernel_source"]["toc_key"], arch]) == stored
        assert pack["arch"] == kernel["arch"] == [arch]
        sidecar = json.loads(
            gzip.decompress((folder / "flydsl_scale.kdp.provenance.json.gz").read_bytes())
        )
        assert sidecar["entries"][kernel["id"]]["provenance"]["file"].endswith(
            "scale_f16_n64.hsaco"
        )
        assert (folder / "hkp-packed.marker").read_bytes() == b""


def test_an_object_is_compressed_once_and_kept_only_for_later_shards(pristine):
    workspace = pristine.workspace
    blobs = {}
    counts = {}
    for contents in list_contents(workspace, select(workspace)):
        shard = build_shard(workspace, contents, blobs)
        blobs = shard.blobs_to_reuse
        counts[contents.arch] = (shard.compressed, len(blobs))
    assert counts == {"gfx1200": (2, 2), "gfx1201": (0, 0), "gfx942": (2, 0)}
