import shutil

from support import REMOTE


def test_a_revision_is_uploaded_from_the_cache_and_a_lost_object_is_reported(adopted):
    adopted.sh("git tag v1 && git rm -rq external && git commit -qm gone")
    assert adopted.krepro("publish", "--rev", "v1", "--json").json["repaired"]
    assert adopted.krepro("publish", "--rev", "v1", "--json").json["repaired"] == []
    assert "no such folder" in adopted.krepro("publish", "--rev", "HEAD").err

    for store in (".dvc/cache", ".git/krepro/remote", "external"):
        shutil.rmtree(adopted / store)
    outcome = adopted.krepro("publish", "--rev", "v1")
    assert outcome.code == 1 and "cannot be made again" in outcome.out
    assert adopted.tree(f"{REMOTE}/files") == {}


def test_objects_with_no_source_are_found_on_the_remote_without_their_listing(adopted):
    adopted.krepro("publish")
    before = adopted.tree(f"{REMOTE}/files")
    adopted.sh("git tag v1 && git rm -rq external && git commit -qm gone")
    adopted.sh("rm -r external .dvc/cache .git/krepro/remote/files/md5/*/*.dir")
    assert adopted.krepro("publish", "--rev", "v1").code == 0
    assert adopted.tree(f"{REMOTE}/files") == before


def test_a_lost_folder_does_not_stop_the_upload_of_the_others(adopted):
    adopted.sh("rm -r .dvc/cache")
    lost, kept = sorted(adopted.workspace.folders())
    shutil.rmtree(adopted / lost.path)
    outcome = adopted.krepro("publish", "--rev", "HEAD", "--json")
    assert outcome.codes == {"remote-missing"} and kept.pointer in outcome.json["repaired"]
