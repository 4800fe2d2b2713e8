from krepro.common.cache import Cache
from krepro.operations.regenerate.plan import Goal, plan
from support import SCALE_F32


def test_a_fresh_clone_is_offered_regeneration_or_a_shared_remote(pristine, tmp_path):
    said = pristine.clone(tmp_path / "fresh").krepro("gate")
    assert said.code == 1
    assert "dvc remote modify ingestor url" in said.out and "  snakemake regen" in said.out


def test_a_remembered_verdict_hides_no_damage(built):
    verdicts = Cache(built.cache)
    assert not plan(built.workspace, Goal(), verdicts=verdicts).has_work
    assert len(list(built.cache.glob("v1/fit/*/*"))) == 2
    built.flip(SCALE_F32)
    (task,) = plan(built.workspace, Goal(), verdicts=verdicts).tasks
    assert f"{task.label}.hsaco" == SCALE_F32
