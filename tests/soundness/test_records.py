"""No copy, merge or edit can make a record pass for anything but what made it."""

import json
import shutil

import pytest

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError
from support import counts
from support.tiny import add_builder, cold_objects, objects

OP = "rocke/k"
LOCK, K1 = f"{OP}/gfx942.lock.json", f"{OP}/gfx942/k1.hsaco"
RANDOM = "import os\nVALUE = int.from_bytes(os.urandom(3))\n"


def test_a_copied_op_ships_its_own_kernel(tiny, tmp_path):
    tiny.sh(f"cp -r {OP} rocke/shift")
    tiny.write("rocke/shift/factor.py", "VALUE = 2\n")
    assert tiny.krepro("status", "--ops", "shift", "--json").json["unchanged"] == 0
    assert counts(tiny.regenerate()) == (2, 0, 2)
    assert objects(tiny) == cold_objects(tiny, tmp_path / "cold")


MERGES = {
    "ours": "git merge -X ours kernel",
    "theirs": "git merge -X theirs kernel",
    "rebase": "git rebase -X theirs kernel",
    "rebase, ours": "git rebase -X ours kernel",
    "accept current": (
        "git merge kernel; git diff --name-only --diff-filter=U"
        " | xargs sed -i -e '/^=======/,/^>>>>>>>/d' -e '/^<<<<<<</d'"
    ),
}


@pytest.fixture(scope="module")
def branches(_tiny, tmp_path_factory):
    """One branch edits the kernel, and main adds a row."""
    project = _tiny.copy(tmp_path_factory.mktemp("branches") / "project")
    project.sh("git checkout -qb kernel")
    project.write(f"{OP}/factor.py", "VALUE = 2\n")
    project.regenerate()
    project.commit()
    project.sh("git checkout -q main")
    project.append(f"{OP}/op.yaml", "  - {n: 3}\n")
    project.regenerate()
    project.commit()
    project.sh("git checkout -q kernel -- rocke/k/factor.py")
    project.expected = cold_objects(project, project.root.with_name("cold"))
    project.sh("git reset -q --hard")
    return project


@pytest.mark.parametrize("has_rules", [True, False])
@pytest.mark.parametrize("how", MERGES)
def test_a_new_row_gets_the_other_branchs_kernel(branches, how, has_rules, tmp_path):
    project = branches.copy(tmp_path / "project")
    if not has_rules:
        project.write(".git/info/attributes", "gfx* merge=text\n")
    project.sh(MERGES[how])
    assert project.krepro("audit", "--no-data").code == 1
    (folder,) = project.krepro("status", "--json").json["stale"]
    assert "k3" in folder["objects"]
    project.regenerate()
    assert objects(project) == branches.expected
    assert project.krepro("audit", "--json").findings == set()


def test_a_digest_that_is_edited_in_the_lock_makes_nothing_current(tiny, tmp_path):
    old = sha256((tiny / OP / "factor.py").read_bytes())
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    tiny.edit(LOCK, old, sha256(b"VALUE = 2\n"))
    assert tiny.krepro("audit", "--no-data", "--json").findings == {("record-altered", LOCK)}
    traced = tiny.krepro("trace", K1, "--json").json["objects"][0]
    assert traced["sources"][f"{OP}/factor.py"] == old
    tiny.regenerate()
    assert objects(tiny) == cold_objects(tiny, tmp_path / "cold")


def test_a_lock_that_loses_an_entry_or_its_version_is_altered(tiny):
    original = json.loads((tiny / LOCK).read_text())
    fewer = original | {"objects": {"k1": original["objects"]["k1"]}}
    older = original | {"lock_version": 1}
    for document in (fewer, older):
        tiny.write(LOCK, json.dumps(document))
        assert "record-altered" in tiny.krepro("audit", "--no-data", "--json").codes
    tiny.write(LOCK, json.dumps(original, indent=8, sort_keys=True))
    assert tiny.krepro("status").code == 0


@pytest.fixture(scope="module")
def _pinned(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("pinned") / "project")
    project.write(f"{OP}/factor.py", RANDOM)
    project.regenerate()
    digest = sha256((project / K1).read_bytes())
    pin = f"{{name: k1, target: gfx942, sha256: '{digest}', reason: it alternates}}"
    project.append(f"{OP}/op.yaml", f"pinned: [{pin}]\n")
    shutil.rmtree(project.cache)
    project.cache.mkdir()
    return project


def conflict(project):
    first, second, rest = (project / LOCK).read_text().split("\n", 2)
    project.write(LOCK, f"{first}\n<<<<<<< HEAD\n{second}\n=======\n{second}\n>>>>>>> x\n{rest}")


LOSSES = {
    "a conflict": conflict,
    "a conflict, and no data": lambda p: (conflict(p), shutil.rmtree(p / OP / "gfx942")),
    "a lock that only git has": lambda p: (p.commit(), p.sh(f"rm -r {OP}/gfx942*")),
    "only the manifest": lambda p: p.sh(f"rm -r {OP}/gfx942.* .dvc/cache"),
    "only the object": lambda p: p.sh(f"rm -r {OP}/gfx942.* {OP}/gfx942/m* .dvc/cache"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_pinned_object_stays_whatever_became_of_its_lock(_pinned, loss, tmp_path):
    project = _pinned.copy(tmp_path / "project")
    pinned = (project / K1).read_bytes()
    LOSSES[loss](project)
    project.regenerate()
    assert (project / K1).read_bytes() == pinned
    assert project.krepro("status", "--json").codes == {"not-reproducible"}


@pytest.mark.parametrize("loss", ["a conflict", "a lock that only git has", "only the manifest"])
def test_a_pin_does_not_outlast_its_sources(_pinned, loss, tmp_path):
    project = _pinned.copy(tmp_path / "project")
    LOSSES[loss](project)
    project.write(f"{OP}/factor.py", "VALUE = 7\n")
    project.regenerate()
    assert project.krepro("status", "--json").codes == {"pin-lapsed"}


def test_a_pinned_object_that_is_nowhere_is_not_replaced(_pinned, tmp_path):
    project = _pinned.copy(tmp_path / "project")
    project.sh(f"rm -r {OP}/gfx942* .dvc/cache")
    with pytest.raises(CheckFailedError, match="is pinned, so it is never replaced"):
        project.regenerate()


@pytest.fixture(scope="module")
def imports(_tiny, tmp_path_factory):
    """Each branch imports one object more into the same op."""
    top = tmp_path_factory.mktemp("imports")
    project = _tiny.copy(top / "project")
    for branch, names in (("main", "a"), ("other", "ab"), ("main", "ac")):
        project.sh("git checkout -qb other" if branch == "other" else "git checkout -q main")
        (top / names).mkdir()
        for name in names:
            shutil.copy(
                project / OP / f"gfx942/k{1 if name == 'a' else 5}.hsaco",
                top / names / f"{name}.co",
            )
        assert project.krepro("import", top / names, "--op", "v", "--origin", "v").code == 0
        project.commit()
    return project


@pytest.mark.parametrize(
    "merge",
    [
        "git merge other",
        "git merge -X ours other",
        "git merge -X theirs other",
        "git rebase -X ours other",
        "echo 'gfx* merge=text' > .git/info/attributes; git merge other",
    ],
)
def test_a_merge_keeps_what_each_branch_imported(imports, merge, tmp_path):
    project = imports.copy(tmp_path / "project")
    project.sh(merge, check=False)
    assert "merge-conflict" in project.krepro("audit", "--no-data", "--json").codes
    project.regenerate()
    assert list(project.tree("external/v/gfx942")) == ["a.co", "b.co", "c.co", "manifest.json"]
    assert project.krepro("status").code == 0


def test_the_other_branchs_import_is_asked_for_and_two_versions_are_not_chosen_between(
    imports, tmp_path
):
    project = imports.copy(tmp_path / "project")
    project.sh("dvc push --all-branches && rm -r .dvc/cache && mv .dvc-remote ../far")
    project.sh("git merge other", check=False)
    with pytest.raises(CheckFailedError, match=r"b\.co: has no source") as refusal:
        project.regenerate()
    project.sh("dvc remote modify ingestor url ../far")
    project.sh(str(refusal.value).split("`")[3] + " && rm -r ../far")
    project.append("external/v/gfx942.sha256", f"{'0' * 64}  gfx942/a.co\n")
    with pytest.raises(CheckFailedError, match=r"a\.co: the branches hold different versions"):
        project.regenerate()
    project.edit("external/v/gfx942.sha256", f"{'0' * 64}  gfx942/a.co\n", "")
    project.regenerate()
    assert len(project.tree("external/v/gfx942")) == 4


def test_a_cell_is_text_in_a_text_field_and_its_spelling_counts(empty, toolchain):
    add_builder(empty, OP, "return len(spec.label)")
    empty.edit(f"{OP}/kernel.py", "    n: int\n", "    n: int\n    label: str\n")
    empty.edit(f"{OP}/op.yaml", "{n: 1}", "{table: t.csv}")
    empty.write(f"{OP}/t.csv", "n,label\n1,Null\n2,007\n16,TRUE\n")
    empty.regenerate()
    empty.commit()
    labels = [
        each["spec"]["label"]
        for each in empty.krepro("trace", f"{OP}/gfx942", "--json").json["objects"]
    ]
    assert sorted(labels) == ["007", "Null", "TRUE"]
    assert empty.krepro("status").code == empty.krepro("rebuild", "k2").code == 0
    empty.write(f"{OP}/t.csv", "n,label\n1,Null\n2,7\n16.000,TRUE\n")
    assert empty.krepro("status", "--json").json["stale"][0]["objects"] == ["k16", "k2"]
    assert "may mean 16 or 16000" in empty.compile()["k16"].cause
