import subprocess

import pytest

from krepro.errors import KreproError
from krepro.formats import json_text
from krepro.model import manifest
from krepro.regen.swap import lock_and_recover
from krepro.storage.dvc import commands as dvc_commands
from krepro.storage.dvc.project import DvcProject
from support import SCALE
from support.counting import count_calls

OP = "rocke/k"
FOLDER = f"{OP}/gfx942"


@pytest.mark.long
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


def test_after_dvcignore_is_fixed_the_advised_regeneration_fills_dvcs_cache(tiny):
    tiny.append(".dvcignore", "*.hsaco\n")
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    with pytest.raises(KreproError, match="dvcignore"):
        tiny.regenerate()
    assert "interrupted" in tiny.krepro("status", "--json").codes
    tiny.edit(".dvcignore", "*.hsaco\n", "")
    tiny.regenerate()
    tiny.sh(f"rm -r {FOLDER} && dvc checkout {FOLDER}.dvc")
    assert tiny.krepro("status").code == 0


@pytest.mark.parametrize("mount", ["bindfs . $PWD && cd $PWD", "mount -t tmpfs tmpfs build"])
@pytest.mark.long
def test_a_network_like_or_second_file_system_works(tiny, mount, program):
    """Check a regeneration on bindfs, and with `build/` on a file system of its own.

    Like NFS, bindfs keeps a deleted file under another name while the file is open.
    """
    program("bindfs")
    if subprocess.run("unshare --mount true && test -e /dev/fuse", shell=True).returncode:
        pytest.skip("needs the right to mount, and FUSE")
    tiny.write(f"{OP}/factor.py", "import os\nVALUE = len(os.listdir('rocke/k'))\n")
    tiny.write(f"{FOLDER}/mine", "keep")
    work = f"snakemake && krepro audit && cat .git/krepro/quarantine/{FOLDER}/mine && ls build/runs"
    unmount = ""
    if "bindfs" in mount:
        unmount = "code=$?; here=$PWD; cd /; umount --lazy $here; exit $code"
    outcome = tiny.sh(f"unshare --mount sh -c '{mount} && {work}; {unmount}'")
    assert outcome.out.endswith("keepsweep.lock\n")


def test_an_interrupted_swap_advises_only_its_completion_and_yields_to_a_checkout(tiny):
    tiny.append(".dvcignore", "*.hsaco\n")
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    with pytest.raises(KreproError, match="dvcignore"):
        tiny.regenerate()
    tiny.sh("git checkout -q .")
    findings = tiny.krepro("status", "--json").json["findings"]
    assert len(findings) > 1 and {finding["repair"] for finding in findings} == {"snakemake regen"}
    with lock_and_recover(tiny.root):
        assert tiny.dirty() == ""


def test_an_object_that_stays_is_not_copied_unless_a_cache_shares_its_file(tiny, tmp_path):
    alone, shared = tiny / "rocke/k/gfx942/k1.hsaco", tiny / "rocke/k/gfx942/k5.hsaco"
    (tmp_path / "in a cache").hardlink_to(shared)
    before = alone.stat().st_ino
    tiny.append("rocke/k/op.yaml", "  - {n: 7}\n")
    tiny.regenerate()
    assert (alone.stat().st_ino, alone.stat().st_nlink, shared.stat().st_nlink) == (before, 1, 1)
    assert tiny.krepro("audit").code == 0 and tiny.quarantined == {}

    tiny.flip("rocke/k/gfx942/k1.hsaco")
    assert tiny.regenerate().recorded and tiny.krepro("audit").code == 0


@pytest.mark.parametrize("rows", ["7", "[7, 8, 9]"], ids=["only-the-changes", "dvc-add"])
def test_a_hash_that_dvc_cached_wrongly_does_not_reach_the_pointer(tiny, rows):
    file = "rocke/k/gfx942/k1.hsaco"
    tiny.sh(f"cp {file} good && printf X | dd of={file} bs=1 seek=900 conv=notrunc")
    tiny.sh(f"touch -d 2020-01-01 {file} && dvc status rocke/k/gfx942.dvc")
    tiny.sh(f"cat good > {file} && touch -d 2020-01-01 {file}")
    tiny.append("rocke/k/op.yaml", f"  - {{n: {rows}}}\n")
    tiny.regenerate()
    assert tiny.krepro("publish").code == 0


def test_a_new_row_gives_dvc_only_its_changes_and_leaves_what_dvc_add_would(tiny, monkeypatch):
    whole_adds = count_calls(monkeypatch, dvc_commands, "add")
    parsed_manifests = count_calls(monkeypatch, manifest, "read_claims")
    (tiny / OP / ".gitignore").unlink()
    tiny.flip(f".dvc/cache/{tiny.blob_of(f'{FOLDER}/k1.hsaco')}")
    tiny.append(f"{OP}/op.yaml", "  - {n: [7, 8]}\n")
    tiny.regenerate()
    assert len(whole_adds) == 1  # Most files are new to the cache.

    (tiny / OP / ".gitignore").unlink()
    tiny.flip(f".dvc/cache/{tiny.blob_of(f'{FOLDER}/k5.hsaco')}")
    tiny.append(f"{OP}/op.yaml", "  - {n: 9}\n")
    tiny.regenerate()
    assert len(whole_adds) == 1 and not parsed_manifests
    assert ".hsaco" not in tiny.sh("git status --porcelain --untracked-files=all").out
    ours = tiny.tree(".dvc/cache")
    modes = {(tiny / ".dvc/cache" / blob).stat().st_mode & 0o777 for blob in ours}
    (tiny / ".dvc/cache").rename(tiny / "build/old-cache")
    dvc_commands.add(DvcProject(tiny.root), [FOLDER])
    assert tiny.tree(".dvc/cache").items() <= ours.items() and modes == {0o444}


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [("echo k1.hsaco >> .dvcignore", "dvcignore"), (f"git add -f {FOLDER}", "already tracked")],
)
def test_a_new_row_is_refused_where_dvc_add_would_refuse_it(tiny, obstacle, cause):
    tiny.sh(obstacle)
    tiny.append(f"{OP}/op.yaml", "  - {n: 7}\n")
    with pytest.raises(KreproError, match=cause):
        tiny.regenerate()


def test_records_that_are_too_large_to_read_back_are_not_written(tiny, monkeypatch):
    largest = max(len((tiny / FOLDER).with_name("gfx942.lock.json").read_bytes()), 2_000)
    monkeypatch.setattr(json_text, "MAX_DOCUMENT_BYTES", largest + 500)
    tiny.append(f"{OP}/op.yaml", "  - {n: [7, 8]}\n")
    with pytest.raises(KreproError, match="MiB; split the op"):
        tiny.regenerate()
    assert tiny.dirty() == f" M {OP}/op.yaml\n"
