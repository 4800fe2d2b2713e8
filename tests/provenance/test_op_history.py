from support.locks import record


def worse(project, *arguments):
    """Return the subject of each listed commit, with the kinds of its regressions."""
    commits = project.krepro("trace", *arguments, "--history", "--json").json["commits"]
    return [
        (entry["commit"] and entry["commit"]["subject"], [r["kind"] for r in entry["regressions"]])
        for entry in commits
    ]


def test_only_the_commits_that_made_an_object_worse_are_listed(evolved):
    expected = [("Spill", ["spills", "scratch", "occupancy"])]
    for name in ("new", "external/new/", "old"):
        assert worse(evolved, name) == expected
    assert worse(evolved, "k") == worse(evolved, "old", "--rev", "HEAD~4") == []
    text = evolved.krepro("trace", ".", "--history", cwd="external/new").out
    assert text.startswith("external/new (formerly external/old): 1 of 5 changes made an object")
    assert "external/old/gfx942/m  spills 0 -> 268; scratch 0 -> 64; occupancy 8 -> 2" in text


def test_other_branches_the_working_tree_and_removals_count(tiny):
    tiny.sh("git checkout -qb side")
    record(tiny, "rocke/k/gfx942", "k1", sgpr_spills=3)
    tiny.commit("side")
    tiny.sh("git checkout -q main && rm rocke/k/gfx942.lock.json")
    assert worse(tiny, "k") == [(None, ["removed", "removed"]), ("side", ["spills"])]
    assert "side, on another branch" in tiny.krepro("trace", "k", "--history").out


def test_an_unreadable_lock_and_a_shallow_clone_are_not_called_clean(tiny, tmp_path):
    tiny.append("rocke/k/gfx942.lock.json", "=======\n")
    tiny.commit("garbled")
    text = tiny.krepro("trace", "k", "--history").out
    assert "1 could not be checked" in text and "cannot read rocke/k/gfx942.lock.json" in text
    shallow = tiny.clone(tmp_path / "shallow", "--depth", "1")
    text = shallow.krepro("trace", "k", "--history").out
    assert "git fetch --unshallow" in text and "1 could not be checked" in text


def test_an_op_may_have_the_name_of_its_objects_and_filters_apply(tiny):
    tiny.sh("git mv rocke/k rocke/k1 && cp rocke/k1/gfx942.lock.json rocke/k1/gfx950.lock.json")
    tiny.commit()
    record(tiny, "rocke/k1/gfx950", "k5", scratch_bytes=8)
    assert worse(tiny, "k1") == [(None, ["scratch"])]
    assert worse(tiny, "rocke/k1", "--targets", "gfx942") == []
    nothing = tiny.krepro("trace", "rocke/k1", "--history", "--producer", "hip")
    assert nothing.code == 2 and "leaves nothing of rocke/k1" in nothing.err
    assert tiny.krepro("trace", "rocke/none", "--history").code == 1
    assert "name either; did you mean 'k1'?" in tiny.krepro("trace", "kk1", "--history").out
