import os
import subprocess

import pytest

from support import SCALE


@pytest.mark.long
def test_two_whole_runs_and_dvc_status_at_once(built):
    built.edit(f"{SCALE}/op.yaml", "n: 64", "n: [64, 128]")
    running = [
        subprocess.Popen(["snakemake"], cwd=built.root, env=os.environ | built.env)
        for _ in range(2)
    ]
    while any(process.poll() is None for process in running):
        built.sh("dvc status; sleep 0.5", check=False)
    assert [process.returncode for process in running] == [0, 0]
    assert built.krepro("audit").code == 0
    assert "up to date" in built.sh(f"dvc status {SCALE}/*.dvc").out
