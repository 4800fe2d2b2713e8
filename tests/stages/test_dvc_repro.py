import pytest

from support.tiny import add_builder


@pytest.mark.long
def test_two_branches_that_change_different_ops_merge_with_no_conflict(packed):
    packed.sh("dvc repro")
    packed.commit()
    packed.sh("git checkout -qb other")
    add_builder(packed, "rocke/second", "return 2", rows=(1, 2))
    packed.sh("snakemake")
    packed.commit()
    packed.sh("git checkout -q main")
    packed.write("rocke/k/factor.py", "VALUE = 2\n")
    packed.sh("snakemake")
    packed.commit()

    packed.sh("git merge --no-edit other")
    assert packed.krepro("audit", "--no-data").code == 0
    assert len(packed.sh("git log --oneline -- dvc.lock").out.splitlines()) == 1
