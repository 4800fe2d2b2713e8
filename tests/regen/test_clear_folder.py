import pytest

from support import SCALE, counts
from support.tiny import objects

OP = "rocke/k"
FOLDER = f"{OP}/gfx942"


def test_removing_a_row_target_or_op_removes_its_objects_and_pointer(built):
    built.edit(f"{SCALE}/op.yaml", "[f16, f32]", "f32")
    built.edit(f"{SCALE}/op.yaml", ", gfx12-generic", "")
    built.write(f"{SCALE}/gfx942/notes.txt", "mine")
    report = built.regenerate()
    assert (report.removed, counts(report)) == ([f"{SCALE}/gfx12-generic"], (0, 0, 1))
    assert list(objects(built)) == [f"{SCALE}/gfx942/scale_f32_n64"]
    assert not list((built / SCALE).glob("gfx12*"))
    assert (built / f".git/krepro/quarantine/{SCALE}/gfx942/notes.txt").read_text() == "mine"

    built.commit()
    built.sh(f"git rm -rq {SCALE}")
    built.regenerate()
    assert not (built / SCALE).exists()


@pytest.mark.parametrize(
    "change",
    [
        f"sed -i s/gfx942/gfx950/ {OP}/op.yaml",
        f"mv {OP}/op.yaml {OP}/op.yaml.off",
        f"git rm -rq {OP}",
        f"sed -i '$d' {OP}/op.yaml",
    ],
)
def test_foreign_files_and_a_patched_object_outlive_their_folder(tiny, change):
    foreign = {
        "notes/today.txt": b"mine",
        "gfx942": b"named like a string of the manifest",
        "k5.hsaco": b"patched",
        "before.hsaco": (tiny / FOLDER / "k1.hsaco").read_bytes(),
    }
    for name, content in foreign.items():
        tiny.write(f"{FOLDER}/{name}", content)
    tiny.sh(change)
    assert sorted(tiny.regenerate().quarantined) == sorted(f"{FOLDER}/{name}" for name in foreign)
    assert tiny.quarantined == {f"{FOLDER}/{name}": content for name, content in foreign.items()}


def test_an_uncommitted_import_outlives_a_branch_that_lacks_it(tiny, vendor):
    tiny.krepro("import", vendor, "--op", "v")
    tiny.sh("rm external/v/op.yaml && rm -r .dvc/cache")
    assert (
        "moved external/v/gfx942/a.co to .git/krepro/quarantine/" in tiny.sh("snakemake regen").err
    )
    assert tiny.quarantined["external/v/gfx942/a.co"] == (vendor / "a.co").read_bytes()
    assert "external/v/gfx942.lock.json" in tiny.quarantined
