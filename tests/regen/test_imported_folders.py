import shutil

import pytest

from krepro.errors import CheckFailedError

OP = "rocke/k"


@pytest.fixture(scope="module")
def imports(_tiny, tmp_path_factory):
    """Return a project in which each of two branches imports one more object into the same op."""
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


def test_a_merge_fails_for_an_unfetched_import_and_for_two_versions_of_one_object(
    imports, tmp_path
):
    project = imports.copy(tmp_path / "project")
    project.sh(
        "dvc push --all-branches && rm -r .dvc/cache .git/krepro/unpublished && mv .git/krepro/remote ../far"
    )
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


def test_a_merge_does_not_bring_back_what_one_branch_removed(imports, tmp_path):
    project = imports.copy(tmp_path / "project")
    project.sh("git checkout -qb lean HEAD~1 && mkdir ../z")
    shutil.copy(project / OP / "gfx942/k5.hsaco", tmp_path / "z/z.co")
    assert project.krepro("import", tmp_path / "z", "--op", "v", "--replace").code == 0
    project.commit()
    project.sh("git checkout -q main && git merge lean", check=False)
    project.regenerate()
    assert list(project.tree("external/v/gfx942")) == ["c.co", "manifest.json", "z.co"]
