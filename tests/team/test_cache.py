import os
import subprocess

from krepro.common.cache import Cache
from krepro.operations.regenerate.plan import Goal, plan
from support import SCALE, SCALE_F32, counts


def test_checkouts_share_a_cache_and_rebuild_a_bad_entry(pristine, tmp_path):
    one, two, three = (pristine.clone(tmp_path / name) for name in ("one", "two", "three"))
    three.cache = one.cache
    running = [
        subprocess.Popen(["snakemake", "regen"], cwd=each.root, env=os.environ | one.env)
        for each in (one, two)
    ]
    assert [process.wait(200) for process in running] == [0, 0]
    one.flip(next(one.cache.glob("v1/code/*/*")))
    assert counts(three.regenerate()) == (1, 3, 0)
    assert one.dirty() == two.dirty() == three.dirty() == ""


def test_pruning_drops_the_least_recently_used_and_nothing_foreign(empty):
    cache, keys = Cache(empty.cache), [letter * 64 for letter in "abc"]
    for age, key in enumerate(keys):
        cache.put("code", key, bytes(992))
        os.utime(empty.cache / "v1/code" / key[:2] / key, (age, age))
    foreign = empty.cache / "v1/code/aa/notes.txt"
    foreign.write_text("mine")
    assert cache.get("code", keys[0])
    assert empty.krepro("cache", "--json").json["bytes"] == 3072
    assert empty.krepro("cache", "--max-size", "2K", "--json").json["removed_entries"] == 1
    assert cache.get("code", keys[1]) is None
    assert empty.krepro("cache", "--max-days", "30", "--json").json["entries"] == 1
    assert empty.krepro("cache", "--max-size", "0", "--json").json["entries"] == 0
    assert foreign.exists()


def test_a_cache_that_cannot_be_written_fails_no_build(built):
    built.env["KREPRO_CACHE_DIR"] = str(built / "params.yaml/cache")  # not even root can
    built.edit(f"{SCALE}/op.yaml", "n: 64", "n: [64, 128]")
    built.sh("snakemake regen")
    assert counts(built.last_regeneration) == (4, 0, 4)


def test_a_remembered_verdict_hides_no_damage(built):
    verdicts = Cache(built.cache)
    assert not plan(built.workspace, Goal(), verdicts=verdicts).has_work
    assert len(list(built.cache.glob("v1/fit/*/*"))) == 2
    built.flip(SCALE_F32)
    (task,) = plan(built.workspace, Goal(), verdicts=verdicts).tasks
    assert f"{task.label}.hsaco" == SCALE_F32
