import shutil
import subprocess

import pytest
import yaml

from support import CHECKOUT, SCALE, counts


@pytest.mark.long
def test_a_cluster_gives_the_pointers_of_a_local_run(pristine, program, tmp_path):
    program("slurmctld")
    if subprocess.run("unshare --net --uts --mount true", shell=True).returncode:
        pytest.skip("needs the right to make namespaces")
    clone = pristine.clone(tmp_path / "clone")
    shutil.copytree(CHECKOUT / "profiles/slurm", clone / "profiles/slurm")
    outcome = clone.sh(
        f"unshare --net --uts --mount {CHECKOUT}/tests/support/one_node_slurm.sh {tmp_path}/slurm "
        "timeout -k 5 200 snakemake regen --profile profiles/slurm --slurm-no-account "
        "--slurm-init-seconds-before-status-checks 2"
    )
    assert set(outcome.out.splitlines()) == {"job COMPLETED"}, outcome.text
    assert counts(clone.last_regeneration) == (4, 0, 0)
    assert clone.dirty() == "?? profiles/slurm/\n"
    assert clone.tree(f"{SCALE}/gfx942") == pristine.tree(f"{SCALE}/gfx942")


def test_the_profile_leaves_the_plugins_guard_against_vanishing_jobs_alone():
    profile = yaml.safe_load((CHECKOUT / "profiles/slurm/config.yaml").read_text())
    assert 3 * profile.get("slurm-init-seconds-before-status-checks", 40) >= 120
