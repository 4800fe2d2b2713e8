import shutil


def test_a_revision_goes_up_from_the_cache_and_what_is_nowhere_is_named(adopted):
    adopted.sh("git tag v1 && git rm -rq external && git commit -qm gone")
    assert adopted.krepro("publish", "--rev", "v1", "--json").json["repaired"]
    assert adopted.krepro("publish", "--rev", "v1", "--json").json["repaired"] == []
    assert "no such folder" in adopted.krepro("publish", "--rev", "HEAD").err

    for store in (".dvc/cache", ".dvc-remote"):
        shutil.rmtree(adopted / store)
    outcome = adopted.krepro("publish", "--rev", "v1")
    assert outcome.code == 1 and "cannot be made again" in outcome.err
    assert adopted.tree(".dvc-remote") == {}
