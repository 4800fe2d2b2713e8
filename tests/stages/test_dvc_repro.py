import pytest

from krepro.stages.dvc_repro import repro
from support.tiny import add_builder

pytestmark = pytest.mark.slow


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


def test_a_run_of_snakemake_ends_with_krepros_summary(pristine):
    assert pristine.first_run.out.splitlines()[-1].startswith("check-shards: 6 kernels")
    assert "git add" not in pristine.first_run.text and "dvc push" not in pristine.first_run.text


def run_own_stage(project, command):
    """Run a pipeline with one stage of the user's, and return whether it passed and its output."""
    project.write("dvc.yaml", "stages:\n  own:\n    cmd: sh own.sh\n")
    project.write("own.sh", command)
    lines = []
    return repro(project.root, "dvc", lines.append), "".join(lines)


def test_a_users_stage_may_print_the_words_of_the_hints(empty):
    printed = "\nTo track the changes with git, run:\nUse `dvc push` to send it\nno newline"
    has_passed, output = run_own_stage(empty, f"printf '{printed}'")
    assert has_passed and output.endswith(f"> sh own.sh\n{printed}")


def test_the_errors_of_dvc_are_shown(empty):
    has_passed, output = run_own_stage(empty, "exit 3")
    assert not has_passed and "ERROR: failed to reproduce 'own'" in output
