import re
import shutil
import subprocess
import sys

import pytest

from support import SCALE, SHARDS


def test_this_path_uses_nothing_that_windows_lacks(built):
    shutil.rmtree(built / "build")
    script = (
        "import os, sys, pathlib, subprocess, shutil, uuid\n"
        "sys.platform = 'win32'\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'pwd', 'grp', 'termios']))\n"
        "del os.fork, os.sched_getaffinity, os.symlink, os.killpg\n"
        "from krepro.cli.main import main\n"
        "sys.exit(main(['cmake', 'plan']) or main(['pack']) or main(['check-shards']))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=built.root).returncode == 0
    assert not [name for name in built.tree(SHARDS) if re.search(r'[<>:"|?*\\]', name)]


@pytest.mark.long
def test_a_consumer_needs_no_toolchain(built, tmp_path):
    built.sh(f"dvc remote modify ingestor url '{tmp_path}/shared' && dvc push")
    built.commit()
    clone = built.clone(tmp_path / "consumer")
    clone.env["KREPRO_TOOLCHAIN_DIR"] = str(tmp_path / "none")
    assert f"dvc pull {SCALE}/gfx12-generic.dvc {SCALE}/gfx942.dvc" in clone.krepro("gate").out
    clone.sh("dvc pull && dvc repro")
    assert clone.tree(SHARDS) == built.tree(SHARDS)
    assert clone.dirty() == ""

    clone.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    outcome = clone.sh("snakemake regen", check=False)
    assert outcome.code != 0
    assert "factors.py: changed" in outcome.err
    assert "is not installed" in outcome.err and "krepro toolchain install" in outcome.err


def test_consumers_import_no_compiler_and_neither_engine(pristine):
    script = (
        "import sys; from krepro.cli.main import main\n"
        "codes = [main([c]) for c in ('audit', 'pack', 'check-shards')]\n"
        "print(codes, {'dvc', 'snakemake', 'flydsl', 'pandas', 'numpy'} & sys.modules.keys())"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=pristine.root, text=True)
    assert said.endswith("[0, 0, 0] set()\n")
