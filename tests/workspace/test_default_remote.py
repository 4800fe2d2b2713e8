from support import REMOTE, Project
from support.tiny import objects


def test_git_clean_takes_neither_the_remote_nor_a_displaced_file_nor_an_import(tiny, vendor):
    tiny.write("rocke/k/gfx942/notes.txt", "my only copy")
    tiny.regenerate()
    assert tiny.krepro("publish").code == tiny.krepro("import", vendor, "--op", "v").code == 0
    tiny.commit()
    before, imported = objects(tiny), tiny.tree("external/v/gfx942")
    tiny.sh("git clean -xfdq && dvc pull rocke/k/gfx942.dvc")
    tiny.regenerate()
    assert (objects(tiny), tiny.tree("external/v/gfx942")) == (before, imported)
    assert tiny.quarantined == {"rocke/k/gfx942/notes.txt": b"my only copy"}


def test_what_an_earlier_release_kept_in_the_checkout_is_moved(second_release):
    project = second_release
    blobs = project.tree(".dvc-remote/files")
    project.prepare()
    assert project.tree(f"{REMOTE}/files") == project.tree(".dvc-remote/files/") == blobs != {}
    project.commit()
    project.sh("git clean -xfdq && dvc pull")
    assert project.krepro("gate").code == 0
    assert project.quarantined["flydsl/scale/gfx942/notes.txt"] == b"my only copy\n"


def test_an_old_commit_reaches_the_moved_remote_after_git_clean(second_release):
    second_release.prepare()
    second_release.sh("git checkout -q . && git clean -xfdq")
    assert second_release.krepro("audit", "--no-data", "--remote").code == 0
    second_release.sh("dvc pull && krepro gate")


def test_a_second_working_tree_shares_it_until_another_remote_is_named(tiny, tmp_path):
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
