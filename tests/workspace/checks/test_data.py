import pytest

from krepro.common.cache import Cache
from krepro.common.digests import sha256
from krepro.regen.plan import Goal, plan
from support import SCALE_F32


def test_a_fresh_clone_is_offered_regeneration_or_a_shared_remote(pristine, tmp_path):
    outcome = pristine.clone(tmp_path / "fresh").krepro("gate")
    assert outcome.code == 1
    assert "dvc remote modify ingestor url" in outcome.out and "  snakemake regen" in outcome.out


def test_a_cached_verdict_hides_no_damage(built):
    verdicts = Cache(built.cache)
    assert not plan(built.workspace, Goal(), verdicts=verdicts).has_work
    assert len(list(built.cache.glob("v2/fit/*/*"))) == 2
    built.flip(SCALE_F32)
    (task,) = plan(built.workspace, Goal(), verdicts=verdicts).tasks
    assert f"{task.label}.hsaco" == SCALE_F32


def test_after_a_checkout_the_data_is_another_revisions_and_not_damaged(tiny):
    tiny.write("rocke/k/factor.py", "VALUE = 2\n")
    tiny.append("rocke/k/op.yaml", "  - {n: 7}\n")
    tiny.regenerate()
    tiny.commit()
    tiny.sh("git checkout -q HEAD~")
    (finding,) = tiny.krepro("status", "--json").json["findings"]
    assert (finding["code"], finding["repair"]) == (
        "data-other-revision",
        "dvc checkout rocke/k/gfx942.dvc",
    )
    tiny.sh(finding["repair"])
    assert tiny.krepro("status").code == 0

    tiny.sh("git checkout -q main && rm -r .dvc/cache")
    assert (
        tiny.krepro("status", "--json").json["findings"][0]["repair"].startswith("snakemake regen")
    )
    tiny.flip("rocke/k/gfx942/k1.hsaco")
    assert tiny.krepro("status", "--json").codes == {"data-damaged", "data-missing"}


def test_an_edited_manifest_is_damage(tiny):
    tiny.append("rocke/k/gfx942/manifest.json", "\n")
    assert tiny.krepro("status", "--json").codes == {"data-damaged"}


def test_a_folder_that_agrees_with_a_forged_manifest_is_damaged_and_not_another_revision(tiny):
    file = "rocke/k/gfx942/k1.hsaco"
    before = sha256((tiny / file).read_bytes())
    tiny.flip(file)
    tiny.edit("rocke/k/gfx942/manifest.json", before, sha256((tiny / file).read_bytes()))
    assert tiny.krepro("status", "--json").codes == {"data-damaged"}


@pytest.mark.long
def test_imported_objects_of_another_revision_are_replaced_without_a_cache(tiny, tmp_path):
    (tmp_path / "vendor").mkdir()
    for tail in (b"one", b"two"):
        content = (tiny / "rocke/k/gfx942/k1.hsaco").read_bytes() + tail
        (tmp_path / "vendor/a.co").write_bytes(content)
        tiny.krepro("import", tmp_path / "vendor", "--op", "v", "--origin", "x", "--license", "MIT")
        tiny.krepro("publish")
        tiny.commit()
    assert "imported again" in tiny.krepro("trace", "external/v/gfx942/a", "--history").out
    tiny.sh("git checkout -q HEAD~ && rm -r .dvc/cache")
    (finding,) = tiny.krepro("status", "--json").json["findings"]
    tiny.sh(finding["repair"])
    assert tiny.krepro("status").code == 0
    assert content in tiny.quarantined.values()
