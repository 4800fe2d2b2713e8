import os
import subprocess

import pytest

from krepro.formats import pointer
from krepro.storage.dvc import blob_path
from support import SCALE, SCALE_F32


def test_two_regenerations_and_dvc_status_at_once(built):
    built.edit(f"{SCALE}/op.yaml", "n: 64", "n: [64, 128]")
    running = [
        subprocess.Popen(["snakemake", "regen"], cwd=built.root, env=os.environ | built.env)
        for _ in range(2)
    ]
    while any(process.poll() is None for process in running):
        built.sh("dvc status; sleep 0.5", check=False)
    assert [process.returncode for process in running] == [0, 0]
    assert built.krepro("gate").code == 0
    assert "up to date" in built.sh(f"dvc status {SCALE}/*.dvc").out


@pytest.mark.parametrize("link", ["hardlink", "symlink"])
def test_a_linked_dvc_cache_is_never_written_through(built, link):
    built.sh(f"dvc config cache.type {link} && dvc checkout --relink {SCALE}/*.dvc")
    assert (built / SCALE_F32).is_symlink() or (built / SCALE_F32).stat().st_nlink == 2
    before = built.tree(".dvc/cache/files")
    built.write(f"{SCALE}/half_factor.py", "VALUE = 7\n")
    assert built.regenerate().compiled
    after = built.tree(".dvc/cache/files")
    assert before.items() < after.items()
    for name, content in after.items():
        assert f"files/{name}".removesuffix(".dir") == blob_path(pointer.md5(content))


def test_a_full_disk_keeps_the_old_state(built):
    if subprocess.run("unshare --mount true", shell=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    built.edit(f"{SCALE}/op.yaml", "n: 64", "n: [64, 128]")
    built.commit()
    small = "mount -t tmpfs -o size=64k tmpfs build"
    outcome = built.sh(f"unshare --mount sh -c '{small} && snakemake regen'", check=False)
    assert outcome.code and "No space left" in outcome.err, outcome.text
    assert built.dirty() == ""
    built.sh("snakemake regen && krepro gate")
