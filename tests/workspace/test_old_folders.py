from support import REMOTE


def test_the_old_remote_and_quarantine_are_moved_out_of_the_checkout(second_release):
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
