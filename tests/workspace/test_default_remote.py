import pytest

from support import REMOTE, Project
from support.tiny import objects


def test_git_clean_deletes_neither_the_remote_nor_the_quarantine_nor_an_import(tiny, vendor):
    tiny.write("rocke/k/gfx942/notes.txt", "my only copy")
    tiny.regenerate()
    assert tiny.krepro("publish").code == tiny.krepro("import", vendor, "--op", "v").code == 0
    tiny.commit()
    before, imported = objects(tiny), tiny.tree("external/v/gfx942")
    tiny.sh("git clean -xfdq && dvc pull rocke/k/gfx942.dvc")
    tiny.regenerate()
    assert (objects(tiny), tiny.tree("external/v/gfx942")) == (before, imported)
    assert tiny.quarantined == {"rocke/k/gfx942/notes.txt": b"my only copy"}


@pytest.mark.long
def test_a_second_working_tree_shares_the_default_remote_until_another_remote_is_named(
    tiny, tmp_path
):
    tiny.krepro("publish")
    tiny.sh("git worktree add -q ../second")
    second = Project(tmp_path / "second")
    (finding,) = second.krepro("gate", "--json").json["findings"]
    assert finding["repair"].startswith("dvc pull")
    second.sh(f"{finding['repair']} && dvc remote modify ingestor url {tmp_path}/team")
    assert second.krepro("audit", "--remote", "--json").codes == {"remote-missing"}
    assert second.krepro("publish").code == 0
    assert second.tree("../team/files") == tiny.tree(f"{REMOTE}/files")


def test_a_users_own_local_url_is_left_alone(tiny, tmp_path):
    tiny.sh("git worktree add -q ../second")
    second = Project(tmp_path / "second")
    second.sh("dvc remote modify --local ingestor url /unmounted/.git/krepro/remote")
    second.krepro("gate")
    assert "/unmounted/" in (second / ".dvc/config.local").read_text()
