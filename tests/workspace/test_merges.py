import pytest

from support import SCALE
from support.tiny import cold_objects, objects

OP = "rocke/k"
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
    """Return a project in which the branch `kernel` edits the kernel, and `main` adds a row."""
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


@pytest.mark.long
def test_snakemake_repairs_merge_conflicts_and_keeps_the_remote(built):
    built.edit(f"{SCALE}/gfx942.dvc", "remote: ingestor", "remote: other")
    built.commit()
    for file in (
        "dvc.lock",
        *(f"{SCALE}/gfx942{end}" for end in (".dvc", ".sha256", ".lock.json")),
    ):
        first, second, rest = (built / file).read_text().split("\n", 2)
        built.write(
            file, f"{first}\n<<<<<<< HEAD\n{second}\n=======\n{second}0\n>>>>>>> topic\n{rest}"
        )
    assert built.krepro("gate", "--json").codes == {"merge-conflict"}
    built.sh("snakemake")
    assert built.dirty() == ""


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
