import pytest

from krepro.formats import pointer
from krepro.storage.dvc.project import blob_path
from support import SCALE, SCALE_F32

K1 = "rocke/k/gfx942/k1.hsaco"


@pytest.mark.long
def test_lost_and_corrupt_blobs_are_found_on_each_pointers_own_remote(built, tmp_path):
    built.sh(f"dvc remote add second '{tmp_path}/second'")
    built.edit(f"{SCALE}/gfx942.dvc", "remote: ingestor", "remote: second")
    assert built.krepro("audit", "--remote", "--json").codes == {"remote-missing"}
    assert built.krepro("publish", "--json").json["repaired"] == []

    other = SCALE_F32.replace("gfx942", "gfx12-generic")
    (tmp_path / "second" / blob_path(pointer.md5((built / SCALE_F32).read_bytes()))).unlink()
    built.flip(f".git/krepro/remote/{blob_path(pointer.md5((built / other).read_bytes()))}")
    assert built.krepro("audit", "--remote", "--json").findings == {
        ("remote-missing", SCALE_F32),
        ("remote-corrupt", other),
    }
    built.repair_until_clean("--remote")


@pytest.mark.long
def test_a_corrupt_blob_that_prevents_a_pull_is_named_and_its_repair_works(tiny, tmp_path):
    tiny.edit(".dvc/config", "../.git/krepro/remote", str(tmp_path / "shared"))
    tiny.krepro("publish")
    tiny.commit()
    tiny.flip(tmp_path / "shared" / tiny.blob_of(K1))
    clone = tiny.clone(tmp_path / "clone")
    (finding,) = clone.krepro("audit", "--json").json["findings"]
    assert "k1.hsaco is missing or corrupt" in finding["message"]
    clone.sh(finding["repair"])
    assert clone.krepro("publish", "--json").json["repaired"] == [K1]
