import functools
import gzip
import json
import random
import shutil

from krepro.formats import kpack
from support import SCALE, SHARDS
from support.counting import count_calls, peak_bytes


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


def test_an_object_is_compressed_once_for_all_shards(built, monkeypatch):
    compressions = count_calls(monkeypatch, kpack.Compressor, "__call__")
    packed = built.krepro("pack", "--json").json
    assert (packed["entries"], packed["compressed"], len(compressions)) == (6, 4, 4)


def test_packing_and_checking_hold_no_whole_archive_in_memory(tiny, vendor):
    code = (vendor / "a.co").read_bytes()
    for number in range(40):
        (vendor / f"{number}.co").write_bytes(code + random.Random(number).randbytes(200_000))
    tiny.krepro("import", str(vendor), "--op", "big", "--origin", "test", "--license", "MIT")

    def run(command):
        assert tiny.krepro(command).code == 0

    for command in ("pack", "check-shards", "audit"):
        run(command)  # The first run's imports would count too.
        if command == "pack":
            shutil.rmtree(tiny / SHARDS)
        assert peak_bytes(functools.partial(run, command)) < 3_000_000, command
    (archive,) = (tiny / SHARDS).rglob("*.kpack")
    assert archive.stat().st_size > 8_000_000
